"""What kitbuild knows about file formats: ELF files, wheels and source files."""
