add_subdirectory(echo)
add_subdirectory(load)
add_subdirectory(mcast)
add_subdirectory(sim)
