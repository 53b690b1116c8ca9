"""What every layer uses: files, threads, progress and wording."""
