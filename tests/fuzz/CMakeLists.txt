add_subdirectory(targets)

acmd_test(fuzz_corpus acmd_fuzz_targets)
target_compile_definitions(fuzz_corpus_test PRIVATE ACMD_FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

if(ACMD_FUZZ)
  add_subdirectory(engine)
endif()
