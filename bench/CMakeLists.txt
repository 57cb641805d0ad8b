add_subdirectory(echo)
add_subdirectory(load)
