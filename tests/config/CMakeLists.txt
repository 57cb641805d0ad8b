acmd_test(config acmd_config)
target_compile_definitions(config_test PRIVATE ACMD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
