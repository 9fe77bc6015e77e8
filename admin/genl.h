/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_GENL_H
#define IPOIB_GENL_H

int ipoib_genl_register(void);
void ipoib_genl_unregister(void);

#endif
