add_subdirectory(cluster)
acmd_test(sim acmd_sim)
