"""The suffixes of the files that compilers read."""

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
SOURCES = (".c", ".cc", ".cpp", ".cxx", ".C", ".cu", ".s", ".S", ".f", ".F", ".f90", ".F90")
