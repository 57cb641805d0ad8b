add_subdirectory(rig)
acmd_test(map acmd_map_rig)
target_compile_definitions(map_test PRIVATE ACMD_FUZZ_CORPUS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus"
  ACMD_OLD_MAPS="${CMAKE_CURRENT_SOURCE_DIR}/format-1")
