from ensembay.cli.app import main

main()
