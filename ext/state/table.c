/* table.c: the statements on the shadow table. None is left running between calls on the store. */
#include "state/table.h"

typedef enum Statement { FIND_LE, FIND_LT, FIND_GT, INSERT, UPDATE, DELETE } Statement;

static const char *const statement_sql[KS_TABLE_STATEMENTS] = {
    [FIND_LE] = "SELECT id, low, entries FROM %s WHERE space = ? AND low <= ? ORDER BY low DESC",
    [FIND_LT] = "SELECT id, low, entries FROM %s WHERE space = ? AND low < ? ORDER BY low DESC",
    [FIND_GT] = "SELECT id, low, x'' FROM %s WHERE space = ? AND low > ? ORDER BY low",
    [INSERT] = "INSERT INTO %s(space, low, entries) VALUES (?, ?, ?)",
    [UPDATE] = "UPDATE %s SET entries = ?3 WHERE id = ?1",
    [DELETE] = "DELETE FROM %s WHERE id = ?",
};

int ks_blocks_open(KsBlockTable *table, sqlite3 *db, const char *schema, const char *name,
                   KsError *err) {
  *table = (KsBlockTable){.db = db, .name = sqlite3_mprintf("\"%w\".\"%w\"", schema, name)};
  return table->name ? SQLITE_OK : ks_oom(err);
}

int ks_blocks_create(KsBlockTable *table, KsError *err) {
  char *sql = sqlite3_mprintf("CREATE TABLE %s(id INTEGER PRIMARY KEY, space INTEGER NOT NULL, "
                              "low BLOB NOT NULL, entries BLOB NOT NULL, UNIQUE(space, low))",
                              table->name);
  if (!sql) return ks_oom(err);
  int rc = sqlite3_exec(table->db, sql, NULL, NULL, NULL);
  sqlite3_free(sql);
  return rc == SQLITE_OK ? rc : ks_fail_sqlite(err, table->db);
}

void ks_blocks_park(KsBlockTable *table) {
  for (int i = 0; i < KS_TABLE_STATEMENTS; i++) {
    sqlite3_finalize(table->statements[i]);
    table->statements[i] = NULL;
  }
}

void ks_blocks_close(KsBlockTable *table) {
  ks_blocks_park(table);
  sqlite3_free(table->name);
}

/* Every statement's first parameter is a number. */
static int start(KsBlockTable *table, Statement which, int64_t number, KsError *err) {
  sqlite3_stmt **statement = &table->statements[which];
  if (!*statement) {
    char *sql = sqlite3_mprintf(statement_sql[which], table->name);
    if (!sql) return ks_oom(err);
    int rc = sqlite3_prepare_v3(table->db, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    sqlite3_free(sql);
    if (rc != SQLITE_OK) return ks_fail_sqlite(err, table->db);
  }
  sqlite3_bind_int64(*statement, 1, number);
  return SQLITE_OK;
}

static int bind_bytes(sqlite3_stmt *statement, int parameter, KsSlice bytes, KsError *err) {
  int rc = sqlite3_bind_blob64(statement, parameter, bytes.size ? bytes.bytes : "", bytes.size,
                               SQLITE_STATIC);
  return rc == SQLITE_OK ? rc : ks_fail_code(err, rc, "state: %s", sqlite3_errstr(rc));
}

static int column_bytes(sqlite3_stmt *statement, int column, KsSlice *out, KsError *err) {
  if (sqlite3_column_type(statement, column) != SQLITE_BLOB) return ks_damaged(err);
  const char *bytes = sqlite3_column_blob(statement, column);
  *out = (KsSlice){bytes ? bytes : "", (size_t)sqlite3_column_bytes(statement, column)};
  return bytes || !out->size ? SQLITE_OK : ks_oom(err);
}

static Statement finder(KsSeek seek) {
  return seek == KS_SEEK_LE ? FIND_LE : seek == KS_SEEK_LT ? FIND_LT : FIND_GT;
}

int ks_blocks_find(KsBlockTable *table, int space, KsSeek seek, KsSlice key, KsBlockRow *out,
                   KsError *err) {
  *out = (KsBlockRow){0, {"", 0}, {"", 0}};
  KS_TRY(start(table, finder(seek), space, err));
  sqlite3_stmt *statement = table->statements[finder(seek)];
  KS_TRY(bind_bytes(statement, 2, key, err));
  int rc = sqlite3_step(statement);
  if (rc != SQLITE_ROW) return rc == SQLITE_DONE ? SQLITE_OK : ks_fail_sqlite(err, table->db);
  out->id = sqlite3_column_int64(statement, 0);
  if (!out->id) return ks_damaged(err);
  KS_TRY(column_bytes(statement, 1, &out->low, err));
  return column_bytes(statement, 2, &out->entries, err);
}

void ks_blocks_release(KsBlockTable *table, KsSeek seek) {
  sqlite3_reset(table->statements[finder(seek)]);
}

static int finish(KsBlockTable *table, Statement which, KsError *err) {
  sqlite3_stmt *statement = table->statements[which];
  int rc = sqlite3_step(statement) == SQLITE_DONE ? SQLITE_OK : ks_fail_sqlite(err, table->db);
  sqlite3_reset(statement);
  return rc;
}

int ks_blocks_write(KsBlockTable *table, int space, KsBlockRow *row, KsError *err) {
  Statement which = row->id ? UPDATE : INSERT;
  KS_TRY(start(table, which, row->id ? row->id : space, err));
  KS_TRY(bind_bytes(table->statements[which], 2, row->low, err));
  KS_TRY(bind_bytes(table->statements[which], 3, row->entries, err));
  int64_t hosts_rowid = sqlite3_last_insert_rowid(table->db);
  KS_TRY(finish(table, which, err));
  if (which == INSERT) row->id = sqlite3_last_insert_rowid(table->db);
  sqlite3_set_last_insert_rowid(table->db, hosts_rowid);
  return SQLITE_OK;
}

int ks_blocks_delete(KsBlockTable *table, int64_t id, KsError *err) {
  KS_TRY(start(table, DELETE, id, err));
  return finish(table, DELETE, err);
}
