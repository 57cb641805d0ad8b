acmd_library(protocol acmd_ib)
# An object of its own keeps the JSON parser out of libacmd.
set_source_files_properties(control.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
