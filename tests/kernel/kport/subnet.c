// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a subnet manager sees: the adapters on one switch, and below it leaf switches full of phantoms.
 * Unicast goes straight to the port that has the LID. Multicast obeys the table that the SM wrote.
 */
#include "kport.h"

#define TOP_PORTS 47
#define PER_LEAF 200

int adapters = 4;
module_param(adapters, int, 0444);
static int phantoms;
module_param(phantoms, int, 0444);
static uint need_grh; /* A bit for each adapter. */
module_param(need_grh, uint, 0444);

struct subnet_node *adapter_nodes[MAX_ADAPTERS];
struct subnet_node *top_switch;
static LIST_HEAD(nodes);

void set_state(struct port *p, u8 state)
{
	u8 old = port_state(p);

	p->info.linkspeed_portstate = 0x70 | state;
	p->info.portphysstate_linkdown = state == IB_PORT_DOWN ? 0x22 : 0x52;
	if ((old == IB_PORT_ACTIVE) != (state == IB_PORT_ACTIVE))
		raise_event(p, state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

static struct port *port_with_lid(u16 lid)
{
	struct subnet_node *n;

	list_for_each_entry(n, &nodes, link) {
		struct port *p = &n->ports[!n->is_switch];

		if (port_state(p) != IB_PORT_DOWN && owns_lid(p, lid))
			return p;
	}
	return NULL;
}

/* Trap 128, which makes the SM sweep at once. */
static void report_link_change(struct subnet_node *sw)
{
	static u64 tid;
	struct port *own = &sw->ports[0], *sm = port_with_lid(be16_to_cpu(own->info.sm_lid));
	struct ib_smp smp = {.base_version = 1,
			     .mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED,
			     .class_version = 1,
			     .method = IB_MGMT_METHOD_TRAP,
			     .tid = cpu_to_be64(++tid),
			     .attr_id = IB_SMP_ATTR_NOTICE,
			     .data = {0x81, 0, 0, 2, 0, 128}};
	struct packet packet = {.slid = port_lid(own), .length = sizeof(smp), .data = (u8 *)&smp};

	sw->switch_info[11] |= STATE_CHANGED;
	put_unaligned_be16(packet.slid, smp.data + 6);
	put_unaligned_be16(packet.slid, smp.data + 10);
	if (sm)
		deliver_datagram(sm, &packet);
}

void set_link(struct port *port, bool up)
{
	if (!port->peer || up == (port_state(port) != IB_PORT_DOWN))
		return;
	set_state(port, up ? IB_PORT_INIT : IB_PORT_DOWN);
	set_state(port->peer, up ? IB_PORT_INIT : IB_PORT_DOWN);
	report_link_change(port->node->is_switch ? port->node : port->peer->node);
}

static struct port *hop(struct subnet_node *n, u8 out)
{
	return out && out <= n->port_count && port_state(&n->ports[out]) != IB_PORT_DOWN ? n->ports[out].peer : NULL;
}

/* The kernel's MAD layer does the first and last step of a directed route; this does those between. */
void route_smp(struct port *from, struct packet *packet)
{
	struct ib_smp *smp = (struct ib_smp *)packet->data;
	struct port *at = from;
	int h;

	if (packet->length != sizeof(*smp) || smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS)
		return;
	if (smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE) {
		at = port_state(from) == IB_PORT_DOWN ? NULL : port_with_lid(packet->dlid);
	} else if (ib_get_smp_direction(smp)) {
		for (h = smp->hop_cnt; h && at; h--)
			at = hop(at->node, smp->return_path[h]);
		smp->hop_ptr = 1;
		packet->slid = 0xffff;
	} else {
		for (h = 1; h <= smp->hop_cnt && at; h++) {
			at = hop(at->node, smp->initial_path[h]);
			smp->return_path[h] = at ? at->number : 0;
		}
		smp->hop_ptr = smp->hop_cnt;
		packet->slid = 0xffff;
	}

	if (at && at->node->adapter && !at->node->needs_grh) {
		deliver_datagram(at, packet);
	} else if (at && answer_smp(at, smp)) {
		if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
			smp->hop_ptr = 1;
		swap(packet->slid, packet->dlid);
		deliver_datagram(from, packet);
	}
}

/* A phantom has no kernel, so this does what generate_unmatched_resp() would. */
void probe_phantom(struct port *from, const struct packet *probe)
{
	struct port *at = port_with_lid(probe->dlid);
	struct packet reply = *probe;
	struct ib_mad mad;
	int index = 0;

	if (!at || at->node->is_switch || port_state(at) != IB_PORT_ACTIVE || probe->length != sizeof(mad) ||
	    (probe->has_grh && probe->grh.dgid.global.interface_id != port_guid(at)))
		return;
	while (!pkeys_match(probe->pkey, be16_to_cpu(at->pkeys[index])))
		if (++index == PKEYS)
			return;
	reply.pkey = be16_to_cpu(at->pkeys[index]);
	reply.data = memcpy(&mad, probe->data, sizeof(mad));
	mad.mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	mad.mad_hdr.status = cpu_to_be16(IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	swap(reply.slid, reply.dlid);
	swap(reply.grh.sgid, reply.grh.dgid);
	if (observe_mad(at, from, &reply))
		deliver_datagram(from, &reply);
}

static struct subnet_node *add_node(bool is_switch, int port_count, const char *kind, int index)
{
	static u64 guid = 0x0002000000000000;
	struct subnet_node *n = kvzalloc(struct_size(n, ports, port_count + 1), GFP_KERNEL);
	int i;

	if (!n)
		return NULL;
	list_add_tail(&n->link, &nodes);
	n->is_switch = is_switch;
	n->port_count = port_count;
	n->guid = guid += 0x100;
	snprintf(n->description, sizeof(n->description), is_switch ? "%s%d" : "%s%d HCA-1", kind, index);
	put_unaligned_be16(0xc000, n->switch_info);
	put_unaligned_be16(MLIDS, n->switch_info + 4);
	for (i = 0; i <= port_count; i++) {
		struct port *p = &n->ports[i];

		*p = (struct port){.node = n, .number = i, .pkeys = {cpu_to_be16(0xffff)}};
		p->info = (struct ib_port_info){
			/* 4x QDR, MTU 4096, 8 VLs. */
			.gid_prefix = cpu_to_be64(0xfe80ULL << 48),
			.cap_mask = cpu_to_be32(IB_PORT_TRAP_SUP | IB_PORT_SL_MAP_SUP | IB_PORT_SYS_IMAGE_GUID_SUP |
						(is_switch ? 0 : IB_PORT_CLIENT_REG_SUP)),
			.link_width_enabled = 3,
			.link_width_supported = 3,
			.link_width_active = 2,
			.linkspeedactive_enabled = 0x47,
			.neighbormtu_mastersmsl = 0x50,
			.vlcap_inittype = 0x40,
			.vl_arb_high_cap = 8,
			.vl_arb_low_cap = 8,
			.inittypereply_mtucap = 5,
			.operationalvl_pei_peo_fpi_fpo = 0x40,
			.guid_cap = 1,
			.resv_resptimevalue = 16};
		set_state(p, i ? IB_PORT_DOWN : IB_PORT_ACTIVE);
	}
	return n;
}

static void cable(struct port *a, struct port *b, bool up)
{
	a->peer = b;
	b->peer = a;
	set_link(a, up);
}

int subnet_create(void)
{
	struct subnet_node *leaf = NULL, *n;
	int i;

	if (adapters < 1 || adapters > MAX_ADAPTERS || phantoms > (TOP_PORTS - MAX_ADAPTERS) * PER_LEAF)
		return -EINVAL;
	for (i = 0; i < adapters; i++)
		if (!(adapter_nodes[i] = add_node(false, 1, "adapter", i)))
			return -ENOMEM;
	if (!(top_switch = add_node(true, TOP_PORTS, "top", 0)))
		return -ENOMEM;
	for (i = 0; i < adapters; i++) {
		adapter_nodes[i]->needs_grh = need_grh & BIT(i);
		cable(&top_switch->ports[i + 1], &adapter_nodes[i]->ports[1], false);
	}
	for (i = 0; i < phantoms; i++) {
		if (i % PER_LEAF == 0) {
			if (!(leaf = add_node(true, PER_LEAF + 1, "leaf", i / PER_LEAF)))
				return -ENOMEM;
			cable(&top_switch->ports[MAX_ADAPTERS + 1 + i / PER_LEAF], &leaf->ports[PER_LEAF + 1], true);
		}
		if (!(n = add_node(false, 1, "phantom", i)))
			return -ENOMEM;
		cable(&leaf->ports[i % PER_LEAF + 1], &n->ports[1], true);
	}
	return 0;
}

void subnet_destroy(void)
{
	struct subnet_node *n, *next;

	list_for_each_entry_safe(n, next, &nodes, link)
		kvfree(n);
}
