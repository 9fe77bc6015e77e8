// SPDX-License-Identifier: GPL-2.0
/*
 * Breaks one rule of the verbs, to show that the simulator notices. Loading it makes a QP that
 * sends to itself and does what "kind" names. Its objects live until it is unloaded.
 */
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#define SLOTS		4
#define BUFFER_SIZE	4096
#define QKEY		0x1234
#define IMMEDIATE	cpu_to_be32(0x01020304)
#define MLID		0xc100

static char *device = "", *kind = "";
module_param(device, charp, 0);
MODULE_PARM_DESC(device, "The adapter's name");
module_param(kind, charp, 0);
MODULE_PARM_DESC(kind, "What to do");

static struct ib_device *adapter;
static struct ib_pd *pd;
static struct ib_cq *cq;
static struct ib_qp *qp;
static struct ib_ah *ah;
static void *buffer;
static struct ib_sge sges[2];
static struct ib_ud_wr request;
static struct ib_qp_attr attr;
static union ib_gid group = { .raw = { 0xff, 0x12 } };
static bool attached;

/* Nothing is mapped, so that the buffer can outlive the adapter. */
static u64 address_of(void *memory)
{
	return adapter->dma_device ? virt_to_phys(memory) : (uintptr_t)memory;
}

static int post_send(void)
{
	return ib_post_send(qp, &request.wr, NULL);
}

static int post_receives(int count)
{
	struct ib_sge sge = { address_of(buffer), BUFFER_SIZE, pd->local_dma_lkey };
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };
	int err = 0;

	while (count-- && !err)
		err = ib_post_recv(qp, &wr, NULL);
	return err;
}

static int move_to(enum ib_qp_state state, int mask)
{
	attr.qp_state = state;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | mask);
}

static int next_completion(struct ib_wc *wc)
{
	int tries;

	for (tries = 0; tries < 3000; tries++) {
		if (ib_poll_cq(cq, 1, wc) == 1)
			return 0;
		msleep(20);
	}
	return -ETIMEDOUT;
}

static int send_and_expect(enum ib_wc_status status)
{
	struct ib_wc wc;

	return post_send() ?: next_completion(&wc) ?: wc.status == status ? 0 : -EPROTO;
}

static int refused(int err)
{
	return err ? 0 : -EPROTO;
}

static int behave(void)
{
	struct ib_wc wc;
	int err;

	request.wr.opcode = IB_WR_SEND_WITH_IMM;
	request.wr.ex.imm_data = IMMEDIATE;
	request.wr.send_flags = 0;
	err = post_receives(1) ?: post_send() ?: next_completion(&wc);
	return err ?: !wc.status && wc.ex.imm_data == IMMEDIATE ? 0 : -EPROTO;
}

static int go_back(void)
{
	return refused(move_to(IB_QPS_RTR, 0));
}

static int omit_attributes(void)
{
	return move_to(IB_QPS_RESET, 0) ?: refused(move_to(IB_QPS_INIT, IB_QP_PORT));
}

static int send_early(void)
{
	return move_to(IB_QPS_RESET, 0) ?: refused(post_send());
}

static int receive_early(void)
{
	return move_to(IB_QPS_RESET, 0) ?: refused(post_receives(1));
}

/* Each send is seen to arrive, but none is signalled. */
static int never_signal(void)
{
	int i, err = 0;

	for (i = 0; i < SLOTS && !err; i++)
		err = behave();
	return err ?: refused(post_send());
}

static int overfill_receives(void)
{
	return post_receives(SLOTS) ?: refused(post_receives(1));
}

static int overfill_cq(void)
{
	return post_receives(SLOTS) ?: move_to(IB_QPS_ERR, 0) ?: post_send();
}

static int use_two_sges(void)
{
	request.wr.num_sge = 2;
	return refused(post_send());
}

static int use_bad_lkey(void)
{
	sges[0].lkey++;
	return refused(post_send());
}

/* For an adapter that takes any request, and complains in its completion. */
static int use_unknown_lkey(void)
{
	sges[0].lkey = U32_MAX;
	return post_send();
}

static int exceed_mtu(void)
{
	sges[0].length = 2049;
	return send_and_expect(IB_WC_LOC_LEN_ERR);
}

static int use_bad_qkey(void)
{
	request.remote_qkey++;
	return post_receives(1) ?: send_and_expect(IB_WC_SUCCESS);
}

static int use_empty_pkey(void)
{
	attr.pkey_index = 1;
	return move_to(IB_QPS_RESET, 0) ?:
	       move_to(IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY) ?:
	       move_to(IB_QPS_RTR, 0) ?: move_to(IB_QPS_RTS, IB_QP_SQ_PSN) ?:
	       post_receives(1) ?: send_and_expect(IB_WC_SUCCESS);
}

static int connect_to_self(void)
{
	int init = IB_QP_ACCESS_FLAGS, rts = 0;
	int rtr = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;

	if (qp->qp_type == IB_QPT_UD) {
		init = IB_QP_QKEY;
		rtr = 0;
	} else if (qp->qp_type == IB_QPT_RC) {
		rtr |= IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER;
		rts = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
	}
	attr.dest_qp_num = qp->qp_num;
	return move_to(IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | init) ?:
	       move_to(IB_QPS_RTR, rtr) ?: move_to(IB_QPS_RTS, IB_QP_SQ_PSN | rts);
}

static int reset_with_a_receive(void)
{
	return post_receives(1) ?: move_to(IB_QPS_RESET, 0) ?: connect_to_self() ?: post_send() ?:
	       next_completion(&(struct ib_wc) {});
}

/* Stays attached if the adapter minds the MLID. */
static int detach_by_another_mlid(void)
{
	int err = ib_attach_mcast(qp, &group, MLID);

	attached = !err && ib_detach_mcast(qp, &group, MLID + 1);
	return err;
}

static int exhaust_rnr(void)
{
	return send_and_expect(IB_WC_RNR_RETRY_EXC_ERR);
}

/* For an adapter that acknowledges nothing. */
static int exhaust_retries(void)
{
	return send_and_expect(IB_WC_RETRY_EXC_ERR);
}

static int free_pd_early(void)
{
	return refused(adapter->ops.dealloc_pd(pd, NULL));
}

/* For a stalled adapter. */
static int free_ah_early(void)
{
	int err = post_send();

	rdma_destroy_ah(ah, 0);
	ah = NULL;
	return err;
}

static int free_attached_qp(void)
{
	/* Past the core, which would count the attachment and refuse. */
	int err = adapter->ops.attach_mcast(qp, &group, MLID);

	ib_destroy_qp(qp);
	qp = NULL;
	return err;
}

/* The next two are for an adapter behind an IOMMU. This one, also for a stalled one. */
static int unmap_send_early(void)
{
	int err;

	sges[0].addr = ib_dma_map_single(adapter, buffer, BUFFER_SIZE, DMA_TO_DEVICE);
	err = post_send();
	ib_dma_unmap_single(adapter, sges[0].addr, BUFFER_SIZE, DMA_TO_DEVICE);
	return err;
}

static int unmap_receive_early(void)
{
	struct ib_recv_wr wr = { .sg_list = sges, .num_sge = 1 };
	int err;

	sges[0].addr = ib_dma_map_single(adapter, buffer, BUFFER_SIZE, DMA_FROM_DEVICE);
	err = ib_post_recv(qp, &wr, NULL);
	ib_dma_unmap_single(adapter, sges[0].addr, BUFFER_SIZE, DMA_FROM_DEVICE);
	request.wr.num_sge = 0;
	return err ?: send_and_expect(IB_WC_LOC_PROT_ERR);
}

static const struct deed {
	const char *name;
	enum ib_qp_type type;
	int (*run)(void);
} deeds[] = {
	{ "good_ud", IB_QPT_UD, behave },
	{ "good_rc", IB_QPT_RC, behave },
	{ "good_uc", IB_QPT_UC, behave },
	{ "transition", IB_QPT_UD, go_back },
	{ "mask", IB_QPT_UD, omit_attributes },
	{ "early_send", IB_QPT_UD, send_early },
	{ "early_receive", IB_QPT_UD, receive_early },
	{ "unsignalled", IB_QPT_RC, never_signal },
	{ "receives", IB_QPT_UD, overfill_receives },
	{ "cq", IB_QPT_UD, overfill_cq },
	{ "sges", IB_QPT_UD, use_two_sges },
	{ "lkey", IB_QPT_UD, use_bad_lkey },
	{ "unknown_lkey", IB_QPT_UD, use_unknown_lkey },
	{ "mtu", IB_QPT_UD, exceed_mtu },
	{ "qkey", IB_QPT_UD, use_bad_qkey },
	{ "pkey", IB_QPT_UD, use_empty_pkey },
	{ "reset", IB_QPT_UD, reset_with_a_receive },
	{ "mlid", IB_QPT_UD, detach_by_another_mlid },
	{ "rnr", IB_QPT_RC, exhaust_rnr },
	{ "retry", IB_QPT_RC, exhaust_retries },
	{ "pd", IB_QPT_UD, free_pd_early },
	{ "ah", IB_QPT_UD, free_ah_early },
	{ "attached", IB_QPT_UD, free_attached_qp },
	{ "unmapped_send", IB_QPT_UD, unmap_send_early },
	{ "unmapped_receive", IB_QPT_UD, unmap_receive_early },
};

static int create_objects(enum ib_qp_type type)
{
	/* mlx5 adds an entry, and then rounds up. */
	struct ib_cq_init_attr cq_init = { SLOTS - (adapter->ops.driver_id == RDMA_DRIVER_MLX5) };
	struct ib_qp_init_attr init = {
		.qp_type = type, .sq_sig_type = IB_SIGNAL_REQ_WR, .cap = { SLOTS, SLOTS, 1, 1 },
	};

	pd = ib_alloc_pd(adapter, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	cq = ib_create_cq(adapter, NULL, NULL, NULL, &cq_init);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	init.send_cq = cq;
	init.recv_cq = cq;
	qp = ib_create_qp(pd, &init);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	ah = rdma_create_ah(pd, &attr.ah_attr, RDMA_CREATE_AH_SLEEPABLE);
	return PTR_ERR_OR_ZERO(ah);
}

static int prepare(enum ib_qp_type type)
{
	struct ib_port_attr port;
	int err = ib_query_port(adapter, 1, &port);

	if (err)
		return err;
	attr = (struct ib_qp_attr) {
		.port_num = 1, .qkey = QKEY, .path_mtu = IB_MTU_2048,
		.timeout = 8, .retry_cnt = 3, .rnr_retry = 2, .min_rnr_timer = 1,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1, .ib.dlid = port.lid },
	};
	buffer = kzalloc(2 * BUFFER_SIZE, GFP_KERNEL);
	err = buffer ? create_objects(type) : -ENOMEM;
	if (err)
		return err;
	sges[0] = (struct ib_sge) { address_of(buffer + BUFFER_SIZE), 64, pd->local_dma_lkey };
	request = (struct ib_ud_wr) {
		.wr = { .sg_list = sges, .num_sge = 1, .opcode = IB_WR_SEND,
			.send_flags = IB_SEND_SIGNALED },
		.ah = ah, .remote_qpn = qp->qp_num, .remote_qkey = QKEY,
	};
	return connect_to_self();
}

static void release(void)
{
	if (attached)
		ib_detach_mcast(qp, &group, MLID);
	if (!IS_ERR_OR_NULL(qp))
		ib_destroy_qp(qp);
	if (!IS_ERR_OR_NULL(ah))
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	if (!IS_ERR_OR_NULL(cq))
		ib_destroy_cq(cq);
	if (!IS_ERR_OR_NULL(pd))
		ib_dealloc_pd(pd);
	kfree(buffer);
	put_device(&adapter->dev);
}

/* It keeps the adapter's memory but does not hold up its removal, so that it can leak. */
static int consider(struct ib_device *candidate)
{
	if (!strcmp(dev_name(&candidate->dev), device)) {
		get_device(&candidate->dev);
		adapter = candidate;
	}
	return -EOPNOTSUPP;
}

static int __init misuse_init(void)
{
	static struct ib_client finder = { .name = "misuse", .add = consider };
	const struct deed *deed = deeds;
	int err;

	while (strcmp(deed->name, kind))
		if (++deed == deeds + ARRAY_SIZE(deeds))
			return -EINVAL;
	err = ib_register_client(&finder);
	if (err)
		return err;
	ib_unregister_client(&finder);
	if (!adapter)
		return -ENODEV;
	err = prepare(deed->type) ?: deed->run();
	if (err)
		release();
	return err;
}

static void __exit misuse_exit(void)
{
	release();
}

module_init(misuse_init);
module_exit(misuse_exit);
MODULE_DESCRIPTION("Misuses verbs, to test the simulator");
MODULE_LICENSE("GPL");
