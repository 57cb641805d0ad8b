add_subdirectory(rig)
acmd_test(map acmd_map_rig acmd_server_map)
target_compile_definitions(map_test PRIVATE ACMD_FUZZ_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus")
