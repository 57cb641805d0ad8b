acmd_library(sim acmd_resolve)
target_include_directories(acmd_sim PUBLIC ${PROJECT_SOURCE_DIR})
