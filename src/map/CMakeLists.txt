acmd_subfolders()
