# Writes the compiled filter as an array of C++.
file(READ filter.bpf.o hex HEX)
string(REGEX REPLACE ".." "0x\\0," bytes "${hex}")
file(WRITE filter_object.h "#pragma once\nalignas(8) inline constexpr unsigned char kFilterObject[] = {${bytes}};\n")
