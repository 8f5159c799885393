/* identity.c: a hash of how a value is derived. It finds repeated expressions, shows that a sink's
 * key is the query's own even when it is computed again, and ties saved state to its plan. */
#include "plan/node.h"

#include "core/hash.h"

uint64_t ks_identity_mix(uint64_t identity, uint64_t more) {
  XXH64_canonical_t bytes;
  XXH64_canonicalFromHash(&bytes, more);
  return XXH64(&bytes, sizeof bytes, identity);
}

uint64_t ks_identity_text(uint64_t identity, const char *text) {
  return XXH64(text, strlen(text), identity);
}

static uint64_t constant_identity(KsPlanner *planner, uint64_t identity, const KsValue *value) {
  KsBuffer encoded = {0};
  ks_row_encode(&encoded, value, 1);
  planner->arena->failed |= encoded.failed;
  KsSlice bytes = ks_buffer_slice(&encoded);
  identity = XXH64(bytes.bytes, bytes.size, identity);
  ks_buffer_free(&encoded);
  return identity;
}

uint64_t ks_expr_identity(KsPlanner *planner, KsExpr *expr) {
  if (expr->kind == KS_EXPR_COLUMN) return expr->var->identity;
  if (expr->identity) return expr->identity;
  uint64_t identity = ks_identity_text(0, ks_type_name(expr->type).text);
  if (expr->kind == KS_EXPR_CONSTANT)
    return expr->identity = constant_identity(planner, identity, &expr->value);
  identity = ks_identity_text(identity, expr->name);
  /* Two readings of the clock or of chance are two values. */
  if (expr->flags & KS_CALL_VOLATILE)
    identity = ks_identity_mix(identity, (uint64_t)++planner->volatile_calls);
  KS_EACH (arg, expr->args) identity = ks_identity_mix(identity, ks_expr_identity(planner, *arg));
  return expr->identity = identity;
}
