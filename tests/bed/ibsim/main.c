// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading the module. */
#include <linux/module.h>

#include "ibsim.h"

static int __init ibsim_init(void)
{
	int err;

	ibsim_completion_wq = alloc_workqueue("ibsim", WQ_UNBOUND | WQ_HIGHPRI | WQ_MEM_RECLAIM, 0);
	if (!ibsim_completion_wq)
		return -ENOMEM;
	ibsim_irq_setup();
	ibsim_switch_init();
	err = ibsim_slots_init();
	if (err)
		goto destroy_workqueue;
	err = ibsim_engine_start();
	if (err)
		goto remove_slots;
	err = ib_register_client(&ibsim_closing_client);
	if (err)
		goto stop_engine;
	ibsim_debugfs_init();
	return 0;

stop_engine:
	ibsim_engine_stop();
remove_slots:
	ibsim_slots_exit();
destroy_workqueue:
	destroy_workqueue(ibsim_completion_wq);
	return err;
}

static void __exit ibsim_exit(void)
{
	unsigned int index;

	ibsim_debugfs_close();
	for (index = IBSIM_MAX_ADAPTERS; index--;)
		ibsim_unplug(index);
	ibsim_debugfs_exit();
	ib_unregister_client(&ibsim_closing_client);
	ibsim_engine_stop();
	ibsim_irq_teardown();
	ibsim_free_delayed_mads();
	ibsim_free_leaky_adapters();
	ibsim_slots_exit();
	destroy_workqueue(ibsim_completion_wq);
}

module_init(ibsim_init);
module_exit(ibsim_exit);
MODULE_DESCRIPTION("Simulated InfiniBand adapters on a simulated switch");
MODULE_LICENSE("GPL");
