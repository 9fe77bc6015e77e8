// SPDX-License-Identifier: GPL-2.0
/* Which commands a ConnectX's firmware knows, and who carries each out. */
#include "cx.h"

#define CX_ISSI_1	BIT(1)

static u8 cx_query_issi(const struct cx_call *call, struct cx_object *unused)
{
	MLX5_SET(query_issi_out, call->out, supported_issi_dw0, CX_ISSI_1);
	return 0;
}

static u8 cx_teardown(const struct cx_call *call, struct cx_object *unused)
{
	cx_forget_objects(call->fn, true);
	return 0;
}

/* A command without a function succeeds, with an answer of zeroes. */
static const struct cx_command {
	u16 opcode;
	u8 (*run)(const struct cx_call *call, struct cx_object *subject);
	/* The kind of object that it is about, and the word that has its number. */
	enum cx_kind kind;
	u8 word;
} cx_commands[] = {
	{ CX_OP(QUERY_HCA_VPORT_PKEY), cx_query_pkey },
	{ CX_OP(QUERY_HCA_VPORT_GID), cx_query_gid },
	{ CX_OP(QUERY_HCA_VPORT_CONTEXT), cx_query_port },
	{ CX_OP(MODIFY_HCA_VPORT_CONTEXT), cx_modify_port },
	{ CX_OP(ACCESS_REG), cx_access_register },
	{ CX_OP(MAD_IFC), cx_answer_mad },
	{ CX_OP(MODIFY_CQ), cx_modify_cq, CX_CQ, 2 },
	{ CX_OP(RST2INIT_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(INIT2INIT_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(INIT2RTR_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(RTR2RTS_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(RTS2RTS_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(SQERR2RTS_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(2ERR_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(2RST_QP), cx_modify_qp, CX_QP, 2 },
	{ CX_OP(QUERY_QP), cx_query_qp, CX_QP, 2 },
	{ CX_OP(ATTACH_TO_MCG), cx_attach, CX_QP, 2 },
	{ CX_OP(DETACH_FROM_MCG), cx_detach, CX_QP, 2 },
	{ CX_OP(MODIFY_SQ), cx_modify_sq, CX_SQ, 2 },
	{ CX_OP(QUERY_SQ), cx_query_sq, CX_SQ, 2 },
	{ CX_OP(MODIFY_RQ), cx_modify_rq, CX_RQ, 2 },
	{ CX_OP(QUERY_RQ), cx_query_rq, CX_RQ, 2 },
	{ CX_OP(MODIFY_RMP), cx_modify_rmp, CX_RMP, 2 },
	{ CX_OP(MODIFY_RQT), cx_modify_rqt, CX_RQT, 2 },
	{ CX_OP(MODIFY_TIR), cx_modify_tir, CX_TIR, 2 },
	{ CX_OP(MODIFY_FLOW_TABLE), cx_modify_table, CX_TABLE, 5 },
	{ CX_OP(SET_FLOW_TABLE_ENTRY), cx_set_rule, CX_TABLE, 5 },
	{ CX_OP(DELETE_FLOW_TABLE_ENTRY), cx_set_rule, CX_TABLE, 5 },
	{ CX_OP(SET_FLOW_TABLE_ROOT), cx_set_root },
	{ CX_OP(QUERY_HCA_CAP), cx_query_caps },
	{ CX_OP(QUERY_ISSI), cx_query_issi },
	{ CX_OP(TEARDOWN_HCA), cx_teardown },
	{ CX_OP(ENABLE_HCA) }, { CX_OP(DISABLE_HCA) }, { CX_OP(INIT_HCA) }, { CX_OP(SET_ISSI) },
	{ CX_OP(SET_HCA_CAP) }, { CX_OP(QUERY_ADAPTER) }, { CX_OP(QUERY_PAGES) },
	{ CX_OP(MANAGE_PAGES) }, { CX_OP(QUERY_SPECIAL_CONTEXTS) }, { CX_OP(QUERY_Q_COUNTER) },
	{ CX_OP(QUERY_VPORT_COUNTER) }, { CX_OP(QUERY_NIC_VPORT_CONTEXT) }, { CX_OP(NOP) },
};

/* A driver cannot undo the failure of a command that lets go of something, so none fails. */
bool cx_may_refuse(u16 opcode)
{
	return !cx_is_destruction(opcode) && opcode != CX_OP(DELETE_FLOW_TABLE_ENTRY) &&
	       opcode != CX_OP(DETACH_FROM_MCG) && opcode != CX_OP(2RST_QP);
}

/* Returns the command's status. May sleep. */
u8 cx_execute(const struct cx_call *call)
{
	const struct cx_command *command = cx_commands;
	struct cx_object *subject = NULL;
	u8 status;

	lockdep_assert_held(&call->fn->firmware);
	while (command < cx_commands + ARRAY_SIZE(cx_commands) && command->opcode != call->opcode)
		command++;
	if (command == cx_commands + ARRAY_SIZE(cx_commands))
		return cx_make_or_destroy(call, &status) ? status :
		       cx_misuse(call->fn, "unknown command %#x", call->opcode);

	if (command->word) {
		subject = cx_subject(call, command->kind, cx_number(call->in, command->word));
		if (!subject)
			return CX_STATUS(BAD_RES_ERR);
	}
	return command->run ? command->run(call, subject) : 0;
}
