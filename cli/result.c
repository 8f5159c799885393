/* result.c: rows and changes as a table, a changelog, CSV or JSON. Data reaches a pipe or file
 * exactly; on a terminal its control characters are escaped. */
#include "result.h"

#include "database.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void write_data_to(FILE *out, const char *bytes, size_t size) {
  static int on_terminal[] = {-1, -1};
  int *known = &on_terminal[out == stderr];
  if (*known < 0) *known = isatty(fileno(out));
  if (*known) text_show(out, bytes, size, INT_MAX);
  else fwrite(bytes, 1, size, out);
}

static void write_data(const char *bytes, size_t size) { write_data_to(stdout, bytes, size); }

static void write_text(const char *text) { write_data(text, strlen(text)); }

static void write_bracketed(const kafkastream_change *change) {
  printf("%s[", change->op);
  for (int i = 0; i < change->column_count; i++) {
    if (i) fputs(", ", stdout);
    if (strchr("ntf", *change->json[i])) fputs(change->json[i], stdout); /* null, true, false */
    else text_show(stdout, change->values[i], change->sizes[i], INT_MAX);
  }
  puts("]");
}

void print_change(void *unused, const kafkastream_change *change) {
  (void)unused;
  live_area_erase();
  if (!change->printed) {
    write_bracketed(change);
    return;
  }
  FILE *out = change->to_standard_error ? stderr : stdout;
  write_data_to(out, change->printed, change->printed_size);
  fputc('\n', out);
}

/* NULL is nothing at all, and the empty string is "". */
static void write_csv_cell(const Cell *cell) {
  if (!cell->text) return;
  const char *next = cell->text, *end = next + cell->size;
  bool quoted = !cell->size;
  for (const char *special = ",\"\r\n"; *special; special++)
    if (memchr(next, *special, cell->size)) quoted = true;
  if (quoted) putchar('"');
  for (const char *quote; (quote = memchr(next, '"', (size_t)(end - next))); next = quote + 1) {
    write_data(next, (size_t)(quote - next));
    fputs("\"\"", stdout);
  }
  write_data(next, (size_t)(end - next));
  if (quoted) putchar('"');
}

static void write_csv(const Row *row) {
  for (int i = 0; i < row->width; i++) {
    if (i) putchar(',');
    write_csv_cell(&row->cells[i]);
  }
  putchar('\n');
}

static void write_json(const Row *heading, const Row *row) {
  putchar('{');
  for (int i = 0; i < row->width; i++) {
    if (i) putchar(',');
    write_text(heading->cells[i].json);
    putchar(':');
    write_text(row->cells[i].json);
  }
  putchar('}');
}

static void write_change(const Result *result, const kafkastream_change *change) {
  live_area_erase();
  if (result->format == FORMAT_CHANGELOG) {
    if (result->prefix) printf("%s> ", result->prefix);
    write_bracketed(change);
    return;
  }
  Row *row = row_of(change);
  if (result->format == FORMAT_CSV) {
    if (result->prefix) printf("%s,", result->prefix);
    printf("%s,", change->op);
    write_csv(row);
  } else {
    putchar('{');
    if (result->prefix) printf("\"stream\":\"%s\",", result->prefix);
    printf("\"op\":\"%s\",\"row\":", change->op);
    write_json(result->heading, row);
    puts("}");
  }
  free(row);
}

static void take_change(void *context, const kafkastream_change *change) {
  Result *result = context;
  if (result->keeps_rows) rows_apply(&result->rows, change);
  else write_change(result, change);
}

/* From the stream's table, since an empty result has no change to take the names from. */
static Row *read_heading(sqlite3 *db, const char *stream) {
  sqlite3_stmt *names =
      database_query(db, "SELECT name, json_quote(name) FROM temp.pragma_table_info(?1)", stream);
  Row *heading = checked(calloc(1, sizeof *heading));
  while (sqlite3_step(names) == SQLITE_ROW) {
    heading = checked(realloc(heading, sizeof *heading + (heading->width + 1) * sizeof(Cell)));
    const char *name = checked(strdup(column_text(names, 0)));
    heading->cells[heading->width++] =
        (Cell){name, strlen(name), checked(strdup(column_text(names, 1)))};
  }
  if (!database_finish(names)) heading->width = 0;
  return heading;
}

bool result_watch(Result *result, sqlite3 *db, const char *stream) {
  result->heading = read_heading(db, stream);
  if (!result->heading->width || kafkastream_watch(db, stream, take_change, result) != SQLITE_OK)
    return say("cannot watch %s", stream);
  if (result->format == FORMAT_CSV && !result->keeps_rows) {
    fputs(result->prefix ? "stream,op," : "op,", stdout);
    write_csv(result->heading);
  }
  return true;
}

void result_print_rows(Result *result, const Size *room) {
  if (!result->keeps_rows) return;
  rows_sort(&result->rows);
  if (result->format == FORMAT_TABLE) {
    table_write(stdout, result->heading, &result->rows, room);
    return;
  }
  if (result->format == FORMAT_CSV) write_csv(result->heading);
  for (const Row *row = result->rows.first; row; row = row->next) {
    if (result->format == FORMAT_CSV) {
      write_csv(row);
    } else {
      write_json(result->heading, row);
      putchar('\n');
    }
  }
}

void result_free(Result *result) {
  for (int i = 0; result->heading && i < result->heading->width; i++) {
    free((char *)result->heading->cells[i].text);
    free((char *)result->heading->cells[i].json);
  }
  free(result->heading);
  rows_free(&result->rows);
}
