acmd_test(client acmd_client)
