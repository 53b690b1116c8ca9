from ensembay.cli import main

main()
