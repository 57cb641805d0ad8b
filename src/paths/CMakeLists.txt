acmd_subfolders()
acmd_library(paths acmd_path_sources)
