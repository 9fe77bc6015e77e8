/* SPDX-License-Identifier: GPL-2.0 */
#ifndef IPOIB_LAYOUT_H
#define IPOIB_LAYOUT_H

int ipoib_layout_check(void);

#endif
