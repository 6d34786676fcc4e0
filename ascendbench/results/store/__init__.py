"""Reports on disk: files, journals and history folders."""
