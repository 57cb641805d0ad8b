acmd_library(protocol acmd_ib)
# Objects of their own keep the JSON and HTTP parsers out of libacmd.
set_source_files_properties(control.cpp http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
