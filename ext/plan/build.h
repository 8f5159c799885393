/* build.h: the operator for one node of a plan that is laid out. */
#ifndef KS_PLAN_BUILD_H
#define KS_PLAN_BUILD_H

#include "plan/node.h"

/* Whether the node's rows are its input's as they stand, so that it needs no operator. */
bool ks_node_changes_nothing(const KsNode *node);
/* `head` has the runtime, spaces and consumer. */
int ks_build_operator(const KsPlan *plan, const KsNode *node, KsOp head, KsOp **out);

/* slicing.c. False for NULL, and for any node but such an aggregate. */
bool ks_find_slicing(const KsNode *aggregate, KsSlicing *out);

#endif
