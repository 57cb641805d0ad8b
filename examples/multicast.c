/* Joins a multicast group on port 1 of the first adapter. With a TEXT, it sends that to the group. Either way
 * it then prints the first datagram that arrives; a sender hears its own.
 *
 *   cc multicast.c $(pkg-config --cflags --libs acmd libibverbs) -o multicast
 *   node1$ ./multicast ff15::1234
 *   node2$ ./multicast ff15::1234 hello
 */
#include <acmd.h>
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT = 1, QKEY = 0x1234, GRH_SIZE = 40, TEXT_SIZE = 256, MULTICAST_QPN = 0xFFFFFF };

#define CHECK(condition) check((condition), #condition)
static void check(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", condition);
  exit(1);
}

static struct {
  char out[TEXT_SIZE];
  char in[GRH_SIZE + TEXT_SIZE];
} buffers;

/* In the partition that stands first in the port's P_Key table. */
static struct ibv_qp* create_ready_qp(struct ibv_pd* pd, struct ibv_cq* cq) {
  struct ibv_qp_init_attr init = {
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_UD};
  struct ibv_qp* qp = ibv_create_qp(pd, &init);
  CHECK(qp != NULL);
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .qkey = QKEY, .pkey_index = 0, .port_num = PORT};
  CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
  attr.qp_state = IBV_QPS_RTR;
  CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
  attr.qp_state = IBV_QPS_RTS;
  CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
  return qp;
}

static void send_text(struct ibv_qp* qp, struct ibv_mr* mr, const struct acmd_group* group,
                      const char* text) {
  struct ibv_ah_attr to = {
      .grh = {.flow_label = group->flow_label, .hop_limit = group->hop_limit, .traffic_class = group->tclass},
      .dlid = group->mlid,
      .sl = group->sl,
      .static_rate = group->rate,
      .is_global = 1,
      .port_num = PORT};
  memcpy(to.grh.dgid.raw, group->mgid, sizeof group->mgid);
  snprintf(buffers.out, sizeof buffers.out, "%s", text);
  struct ibv_sge part = {(uintptr_t)buffers.out, sizeof buffers.out, mr->lkey};
  struct ibv_send_wr* bad = NULL;
  struct ibv_send_wr work = {.sg_list = &part,
                             .num_sge = 1,
                             .opcode = IBV_WR_SEND,
                             .wr.ud = {ibv_create_ah(qp->pd, &to), MULTICAST_QPN, group->qkey}};
  CHECK(work.wr.ud.ah && !ibv_post_send(qp, &work, &bad));
}

int main(int argc, char** argv) {
  struct acmd_group_query query = {.size = sizeof query, .given = ACMD_GIVEN_TO_CREATE, .qkey = QKEY};
  if (argc < 2 || argc > 3 || inet_pton(AF_INET6, argv[1], query.mgid) != 1) {
    fprintf(stderr, "usage: %s MGID [TEXT]\n", argv[0]);
    return 2;
  }

  struct ibv_device** devices = ibv_get_device_list(NULL);
  CHECK(devices && devices[0]);
  struct ibv_context* verbs = ibv_open_device(devices[0]);
  union ibv_gid gid;
  uint16_t pkey = 0;
  CHECK(verbs && !ibv_query_gid(verbs, PORT, 0, &gid) && !ibv_query_pkey(verbs, PORT, 0, &pkey));
  memcpy(query.port_gid, gid.raw, sizeof gid.raw);
  query.pkey = ntohs(pkey);

  /* The join makes the switches deliver to this port. The attach below makes the port deliver to us. */
  struct acmd_client* client = NULL;
  struct acmd_result* joined = NULL;
  CHECK(acmd_open(NULL, &client) == ACMD_OK);
  if (acmd_join(client, &query, 10000, &joined) != ACMD_OK) {
    fprintf(stderr, "cannot join: %s\n", joined ? joined->message : "out of memory");
    return 1;
  }

  struct ibv_pd* pd = ibv_alloc_pd(verbs);
  struct ibv_cq* cq = ibv_create_cq(verbs, 2, NULL, NULL, 0);
  CHECK(pd && cq);
  struct ibv_mr* mr = ibv_reg_mr(pd, &buffers, sizeof buffers, IBV_ACCESS_LOCAL_WRITE);
  CHECK(mr != NULL);
  struct ibv_qp* qp = create_ready_qp(pd, cq);
  struct ibv_sge part = {(uintptr_t)buffers.in, sizeof buffers.in, mr->lkey};
  struct ibv_recv_wr work = {.sg_list = &part, .num_sge = 1};
  struct ibv_recv_wr* bad = NULL;
  memcpy(gid.raw, joined->group->mgid, sizeof gid.raw);
  CHECK(!ibv_post_recv(qp, &work, &bad) && !ibv_attach_mcast(qp, &gid, joined->group->mlid));
  printf("joined, MLID %#x\n", joined->group->mlid);
  fflush(stdout);
  if (argc == 3) send_text(qp, mr, joined->group, argv[2]);

  struct ibv_wc done = {.status = IBV_WC_GENERAL_ERR};
  while (ibv_poll_cq(cq, 1, &done) == 0) {
    /* A program that runs for long would attach anew where the MLID has changed. */
    struct acmd_result* news = NULL;
    if (acmd_next(client, 10, &news) == ACMD_OK) CHECK(news->kind != ACMD_GROUP_LOST);
    acmd_result_free(news);
  }
  CHECK(done.status == IBV_WC_SUCCESS);
  printf("received: %.*s\n", TEXT_SIZE, buffers.in + GRH_SIZE);

  acmd_leave(joined->membership);
  acmd_result_free(joined);
  acmd_close(client);
  return 0;
}
