/* Resolves a list of hosts in one batch, and prints a line for each.
 *
 *   cc resolve.c $(pkg-config --cflags --libs acmd) -o resolve
 *   ./resolve node2 10.0.0.3 lid:7
 */
#include <acmd.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  if (argc < 2) {
    fprintf(stderr, "usage: %s HOST...\n", argv[0]);
    return 2;
  }
  const size_t count = (size_t)argc - 1;
  struct acmd_result** results = (struct acmd_result**)calloc(count, sizeof(struct acmd_result*));
  struct acmd_client* client = NULL;
  int status = results ? acmd_open(NULL, &client) : ACMD_NO_RESOURCES;
  if (status == ACMD_OK) {
    status = acmd_resolve_batch(client, NULL, (const char* const*)argv + 1, count, NULL, 30000, results);
  }
  if (status == ACMD_NO_RESOURCES) fprintf(stderr, "%s\n", acmd_strerror(status));

  for (size_t i = 0; results && i < count && results[i]; ++i) {
    if (results[i]->status == ACMD_OK) {
      const struct acmd_path* path = results[i]->paths[0];
      printf("%s: LID %u, SL %u, MTU %u, %g Gb/s\n", results[i]->address, path->dlid, path->sl,
             path->mtu_bytes, path->rate_mbps / 1000.0);
    } else {
      printf("%s: %s\n", results[i]->address, results[i]->message);
    }
    acmd_result_free(results[i]);
  }
  free((void*)results);
  acmd_close(client);
  return status == ACMD_OK ? 0 : 1;
}
