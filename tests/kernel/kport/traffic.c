// SPDX-License-Identifier: GPL-2.0-only
/* Counts, traces, loses and delays the MADs of QP1. */
#include <rdma/ib_sa.h>

#include "kport.h"

static bool trace;
module_param(trace, bool, 0644);

struct delayed_mad {
	struct delayed_work work;
	struct packet packet;
	u8 data[];
};

static void deliver_delayed(struct work_struct *work)
{
	struct delayed_mad *mad = container_of(to_delayed_work(work), struct delayed_mad, work);

	scoped_guard(spinlock_irqsave, &big_lock) {
		struct port *to = adapter_with_lid(mad->packet.dlid);

		if (to)
			deliver_datagram(to, &mad->packet);
	}
	kfree(mad);
	module_put(THIS_MODULE);
}

static void deliver_later(const struct packet *p, u32 milliseconds)
{
	struct delayed_mad *mad = kmalloc(struct_size(mad, data, p->length), GFP_ATOMIC);

	if (WARN_ON(!mad))
		return;
	mad->packet = *p;
	mad->packet.data = memcpy(mad->data, p->data, p->length);
	__module_get(THIS_MODULE);
	INIT_DELAYED_WORK(&mad->work, deliver_delayed);
	schedule_delayed_work(&mad->work, msecs_to_jiffies(milliseconds));
}

static bool observe_request(struct subnet_node *from, const struct packet *p)
{
	const struct ib_mad_hdr *header = (void *)p->data;
	u16 attribute = be16_to_cpu(header->attr_id);

	if (attribute == IB_SA_ATTR_MC_MEMBER_REC)
		from->counts.memberships++;
	else if (attribute != IB_SA_ATTR_PATH_REC)
		from->counts.other_requests++;
	else if (header->method == IB_MGMT_METHOD_GET)
		from->counts.path_gets++;
	else
		from->counts.path_tables++;
	if (from->requests_to_lose) {
		from->requests_to_lose--;
		from->counts.lost++;
		return false;
	}
	if (from->request_delay_ms)
		deliver_later(p, from->request_delay_ms);
	return !from->request_delay_ms;
}

#define PROBE_CLASS 0x3A

/* The destination's MAD layer answers a probe, and so it is the kernel that checks the GID. */
static bool observe_probe(struct port *from, struct port *to, const struct packet *p)
{
	const struct ib_mad_hdr *header = (void *)p->data;

	if (header->method == IB_MGMT_METHOD_GET)
		from->node->counts.probes++;
	else if (header->method == IB_MGMT_METHOD_GET_RESP && to)
		to->node->counts.probes_answered++;
	if (!to && header->method == IB_MGMT_METHOD_GET)
		probe_phantom(from, p);
	return !to || header->method != IB_MGMT_METHOD_GET || !to->node->ignores_probes;
}

static bool observe_segment(struct subnet_node *to)
{
	to->counts.segments++;
	if (!to->lose_each_segment || to->counts.segments % to->lose_each_segment)
		return true;
	to->counts.lost++;
	return false;
}

/* False if the MAD is not to be delivered now. */
bool observe_mad(struct port *from, struct port *to, const struct packet *p)
{
	const struct ib_rmpp_mad *m = (void *)p->data;
	const struct ib_mad_hdr *header = &m->mad_hdr;
	bool sa = header->mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
	u8 rmpp = sa && m->rmpp_hdr.rmpp_rtime_flags & IB_MGMT_RMPP_FLAG_ACTIVE ? m->rmpp_hdr.rmpp_type : 0;

	if (trace)
		pr_info("kport: LID %u>%u class %02x method %02x attr %04x status %04x tid %016llx rmpp %u seg %u\n",
			p->slid, p->dlid, header->mgmt_class, header->method, be16_to_cpu(header->attr_id),
			be16_to_cpu(header->status), be64_to_cpu(header->tid), rmpp,
			rmpp ? be32_to_cpu(m->rmpp_hdr.seg_num) : 0);
	if (sa && !rmpp && !(header->method & IB_MGMT_METHOD_RESP))
		return observe_request(from->node, p);
	if (header->mgmt_class == PROBE_CLASS)
		return observe_probe(from, to, p);
	return rmpp != IB_MGMT_RMPP_TYPE_DATA || !to || observe_segment(to->node);
}
