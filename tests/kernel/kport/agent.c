// SPDX-License-Identifier: GPL-2.0-only
/* The subnet management agent of every adapter and switch. */
#include "kport.h"

#define MASKS 2 /* Of 16 ports each, which is enough for the adapters. */

static u16 multicast_table[MASKS][MLIDS];

static void set_port_info(struct port *p, const struct ib_port_info *want)
{
	struct ib_port_info *now = &p->info, old = *now;
	u8 state = want->linkspeed_portstate & 15;

	memcpy(now, want, offsetof(struct ib_port_info, cap_mask)); /* M_Key, prefix, LID and SM LID. */
	now->mkey_lease_period = want->mkey_lease_period;
	now->mkeyprot_resv_lmc = want->mkeyprot_resv_lmc;
	now->neighbormtu_mastersmsl = want->neighbormtu_mastersmsl;
	now->vl_high_limit = want->vl_high_limit;
	now->vlstallcnt_hoqlife = want->vlstallcnt_hoqlife;
	now->operationalvl_pei_peo_fpi_fpo = want->operationalvl_pei_peo_fpi_fpo;
	now->clientrereg_resv_subnetto = want->clientrereg_resv_subnetto & 31;
	now->localphyerrors_overrunerrors = want->localphyerrors_overrunerrors;

	if (now->gid_prefix != old.gid_prefix)
		raise_event(p, IB_EVENT_GID_CHANGE);
	if (now->lid != old.lid || port_lmc(p) != (old.mkeyprot_resv_lmc & 7))
		raise_event(p, IB_EVENT_LID_CHANGE);
	if (now->sm_lid != old.sm_lid)
		raise_event(p, IB_EVENT_SM_CHANGE);
	if (want->clientrereg_resv_subnetto & 0x80)
		raise_event(p, IB_EVENT_CLIENT_REREGISTER);

	if (state == IB_PORT_DOWN && port_state(p) != IB_PORT_DOWN) {
		set_link(p, false);
		set_link(p, true);
	} else if (state > IB_PORT_INIT && state == port_state(p) + 1) {
		set_state(p, state);
	}
}

/* Turns a request that came in at `in` into its answer; false if it is for an SM. */
bool answer_smp(struct port *in, struct ib_smp *smp)
{
	struct subnet_node *n = in->node;
	struct port *p = n->is_switch ? &n->ports[0] : in;
	bool set = smp->method == IB_MGMT_METHOD_SET;
	u32 modifier = be32_to_cpu(smp->attr_mod);
	u16 status = 0;
	int i;

	if ((!set && smp->method != IB_MGMT_METHOD_GET) || smp->attr_id == IB_SMP_ATTR_SM_INFO)
		return false;
	if (!set)
		memset(smp->data, 0, sizeof(smp->data));

	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_DESC:
		memcpy(smp->data, n->description, 64);
		break;
	case IB_SMP_ATTR_NODE_INFO:
		*(struct ib_node_info *)smp->data = (struct ib_node_info){.base_version = 1,
									  .class_version = 1,
									  .node_type = n->is_switch ? 2 : 1,
									  .num_ports = n->port_count,
									  .sys_guid = cpu_to_be64(n->guid),
									  .node_guid = cpu_to_be64(n->guid),
									  .port_guid = port_guid(p),
									  .partition_cap = cpu_to_be16(PKEYS),
									  .local_port_num = in->number};
		break;
	case IB_SMP_ATTR_GUID_INFO:
		memset(smp->data, 0, sizeof(smp->data));
		if (!modifier)
			put_unaligned(port_guid(p), (__be64 *)smp->data);
		break;
	case IB_SMP_ATTR_PORT_INFO:
		modifier &= 0xff;
		if (modifier > n->port_count) {
			status = IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
			break;
		}
		if (n->is_switch)
			p = &n->ports[modifier];
		if (set)
			set_port_info(p, (struct ib_port_info *)smp->data);
		p->info.local_port_num = in->number;
		memcpy(smp->data, &p->info, sizeof(p->info));
		break;
	case IB_SMP_ATTR_PKEY_TABLE:
		if (modifier) {
			status = IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE;
			break;
		}
		if (set && memcmp(p->pkeys, smp->data, 64)) {
			memcpy(p->pkeys, smp->data, 64);
			raise_event(p, IB_EVENT_PKEY_CHANGE);
		}
		memcpy(smp->data, p->pkeys, 64);
		break;
	case IB_SMP_ATTR_SWITCH_INFO:
		if (set) {
			memcpy(n->switch_info + 6, smp->data + 6, 5);
			n->switch_info[11] =
				(smp->data[11] & 0xf8) | (n->switch_info[11] & ~smp->data[11] & STATE_CHANGED);
		}
		memcpy(smp->data, n->switch_info, sizeof(n->switch_info));
		break;
	case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
		for (i = 0; n == top_switch && modifier >> 28 < MASKS && (modifier & 0x1ff) < MLIDS / 32 && i < 32;
		     i++) {
			u16 *mask = &multicast_table[modifier >> 28][(modifier & 0x1ff) * 32 + i];

			if (set)
				*mask = get_unaligned_be16(smp->data + 2 * i);
			put_unaligned_be16(*mask, smp->data + 2 * i);
		}
		break;
	case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
	case IB_SMP_ATTR_VL_ARB_TABLE:
		break; /* Echoed and forgotten. */
	default:
		status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	}
	smp->method = IB_MGMT_METHOD_GET_RESP;
	smp->status = cpu_to_be16(status);
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		smp->status |= IB_SMP_DIRECTION;
	return true;
}

bool switch_forwards(u16 mlid, const struct port *to)
{
	u8 out = to->peer->number;

	return mlid - 0xc000 < MLIDS && multicast_table[out / 16][mlid - 0xc000] >> out % 16 & 1;
}
