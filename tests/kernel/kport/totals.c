// SPDX-License-Identifier: GPL-2.0-only
/* The parameter `totals`: what finding addresses and paths has cost the whole subnet, as JSON. */
#include <rdma/ib_sa.h>

#include "kport.h"

#define IPOIB_QKEY 0xb1b /* OpenSM's, for the broadcast groups. */

/* A solicitation is an ARP request or a neighbour solicitation. */
static struct {
	u32 broadcasts, deliveries, unicasts; /* Solicitations to a group, their receivers, and those to one port. */
	u32 announcements;		      /* Gratuitous ARP, and neighbour advertisements to a group. */
	u32 probes, sa_paths, sa_joins;
} totals;

static int show_totals(char *out, const struct kernel_param *param)
{
	return scnprintf(out, PAGE_SIZE,
			 "{\"broadcasts\": %u, \"deliveries\": %u, \"unicasts\": %u, \"announcements\": %u, "
			 "\"probes\": %u, \"sa_paths\": %u, \"sa_joins\": %u}\n",
			 totals.broadcasts, totals.deliveries, totals.unicasts, totals.announcements, totals.probes,
			 totals.sa_paths, totals.sa_joins);
}
module_param_call(totals, NULL, show_totals, NULL, 0444);

void total_ipoib(struct port *from, const struct packet *p, u32 receivers)
{
	const u8 *body = p->data + 4;
	u16 type = p->qkey == IPOIB_QKEY && p->length >= 4 + 56 ? get_unaligned_be16(p->data) : 0;
	bool arp_request = type == ETH_P_ARP && body[7] == 1, to_group = p->dlid >= 0xc000;
	u8 icmp = type == ETH_P_IPV6 && body[6] == IPPROTO_ICMPV6 ? body[40] : 0;

	if ((arp_request && !memcmp(body + 28, body + 52, 4)) || icmp == 136) {
		totals.announcements += to_group;
	} else if ((arp_request || icmp == 135) && to_group) {
		totals.broadcasts++;
		totals.deliveries += receivers;
	} else if (arp_request || icmp == 135) {
		totals.unicasts++;
		from->node->counts.unicasts++;
	}
}

void total_mad(const struct packet *p)
{
	const struct ib_rmpp_mad *m = (void *)p->data;
	u8 class = m->mad_hdr.mgmt_class, method = m->mad_hdr.method;
	u16 attribute = be16_to_cpu(m->mad_hdr.attr_id);

	if (class >= IB_MGMT_CLASS_VENDOR_RANGE2_START && class <= IB_MGMT_CLASS_VENDOR_RANGE2_END)
		totals.probes += method == IB_MGMT_METHOD_GET;
	if (class != IB_MGMT_CLASS_SUBN_ADM || method & IB_MGMT_METHOD_RESP ||
	    m->rmpp_hdr.rmpp_rtime_flags & IB_MGMT_RMPP_FLAG_ACTIVE)
		return;
	totals.sa_paths += attribute == IB_SA_ATTR_PATH_REC;
	totals.sa_joins += attribute == IB_SA_ATTR_MC_MEMBER_REC && method == IB_MGMT_METHOD_SET;
}
