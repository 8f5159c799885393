/* progress.c: follows kafkastream_status for the streams of one job. */
#include "progress.h"

#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LOG_SECONDS_BEHIND = 10, LOG_SECONDS_CAUGHT_UP = 60, WIDEST_BAR = 30, NARROWEST_BAR = 8 };
#define SMOOTHING_SECONDS 2.0

typedef struct Notices {
  char *warning, *error;
  long long rejected_before, rejected;
  bool counted;
} Notices;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void progress_start(Progress *progress, const Job *job) {
  double start = now();
  *progress = (Progress){.job = job, .started = start, .updated = start, .logged = start};
  progress->notices = checked(calloc((size_t)job->stream_count, sizeof(Notices)));
}

/* Whether `text` differs from the last, which it then replaces. */
static bool is_news(char **last, const char *text) {
  if (strcmp(*last ? *last : "", text) == 0) return false;
  free(*last);
  *last = checked(strdup(text));
  return true;
}

enum { INDEX, STREAM, STATE, LAG, REJECTED, WARNING, ERROR, RECORDS };

static void read_stream(Progress *progress, sqlite3_stmt *status, bool failed) {
  Notices *notices = &progress->notices[sqlite3_column_int(status, INDEX)];
  const char *stream = column_text(status, STREAM), *state = column_text(status, STATE);
  const char *warning = column_text(status, WARNING), *error = column_text(status, ERROR);
  long long lag = sqlite3_column_int64(status, LAG);
  if (progress->lag < lag) progress->lag = lag;
  progress->stored_records += sqlite3_column_int64(status, RECORDS);
  progress->finished += strcmp(state, "finished") == 0;
  progress->stopped += strcmp(state, "stopped") == 0;
  progress->troubled += strcmp(state, "waiting") == 0 || strcmp(state, "retrying") == 0;
  notices->rejected = sqlite3_column_int64(status, REJECTED);
  if (!notices->counted) {
    /* What the file says before the first step is about an earlier run. */
    notices->rejected_before = notices->rejected;
    notices->counted = true;
    return;
  }
  if (is_news(&notices->warning, warning) && *warning) say("%s: warning: %s", stream, warning);
  if (failed || !is_news(&notices->error, error)) return;
  if (*error) say("%s is %s: %s", stream, state, error);
  else say("%s is %s again", stream, state);
}

static void count_records(Progress *progress, long long records) {
  double elapsed = now() - progress->updated;
  double history = progress->records ? progress->updated - progress->started : 0;
  progress->updated += elapsed;
  if (elapsed > 0) {
    double weight =
        elapsed / (elapsed + (history < SMOOTHING_SECONDS ? history : SMOOTHING_SECONDS));
    progress->rate += weight * ((double)records / elapsed - progress->rate);
  }
  progress->records += records;
}

bool progress_update(Progress *progress, long long records, bool failed) {
  long long stored_before = progress->stored_records;
  progress->stored_records = progress->lag = 0;
  progress->finished = progress->stopped = progress->troubled = 0;
  sqlite3_stmt *status = database_query(
      progress->job->db,
      "SELECT ours.key, stream, state, lag, rejected, warning, error, records"
      " FROM temp.kafkastream_status CROSS JOIN temp.json_each(?1) AS ours ON value = stream",
      progress->job->defined);
  while (sqlite3_step(status) == SQLITE_ROW) read_stream(progress, status, failed);
  if (records < 0) records = progress->stored_records - stored_before;
  count_records(progress, records > 0 ? records : 0);
  return database_finish(status);
}

static long long newly_rejected(const Progress *progress) {
  long long total = 0;
  for (int i = 0; i < progress->job->stream_count; i++)
    total += progress->notices[i].rejected - progress->notices[i].rejected_before;
  return total;
}

/* Release with free. */
static char *describe(const Progress *progress) {
  char rejected[48] = "", position[96] = "caught up";
  if (newly_rejected(progress) > 0)
    snprintf(rejected, sizeof rejected, ", %s rejected", text_count(newly_rejected(progress)).text);
  if (progress->troubled) strcpy(position, "waiting");
  else if (progress->lag && progress->rate >= 1)
    snprintf(position, sizeof position, "lag %s, %s left", text_count(progress->lag).text,
             text_duration((double)progress->lag / progress->rate).text);
  else if (progress->lag)
    snprintf(position, sizeof position, "lag %s", text_count(progress->lag).text);
  return text_format("%s record%s%s, %s/s, %s", text_count(progress->records).text,
                     text_plural(progress->records), rejected,
                     text_count((long long)progress->rate).text, position);
}

void progress_write_bar(FILE *out, const Progress *progress, int columns) {
  char *figures = describe(progress);
  /* Room is left for the figures at their usual longest, so that the bar does not jitter. */
  int width =
      columns - (int)strlen("100% 9,999,999 records, 999,999/s, lag 9,999,999, 59.9 s left ");
  if (width > WIDEST_BAR) width = WIDEST_BAR;
  if (progress->lag) {
    double done = (double)progress->records / (double)(progress->records + progress->lag);
    if (width >= NARROWEST_BAR) {
      for (int i = 0; i < width; i++) fputs(i < (int)(done * width) ? "█" : "░", out);
      fputc(' ', out);
    }
    fprintf(out, "%3d%% ", (int)(done * 100));
  }
  fprintf(out, "%s\n", figures);
  free(figures);
}

void progress_log(Progress *progress) {
  bool behind = (double)progress->lag > progress->rate;
  bool first = !progress->logged_records;
  bool due =
      progress->updated - progress->logged >= (behind ? LOG_SECONDS_BEHIND : LOG_SECONDS_CAUGHT_UP);
  if (progress->records == progress->logged_records) return;
  if (!first && !due && !(progress->logged_behind && !progress->lag)) return;
  char *figures = describe(progress);
  say("%s", figures);
  free(figures);
  progress->logged = progress->updated;
  progress->logged_records = progress->records;
  progress->logged_behind = progress->lag && (behind || first);
}

void progress_summarise(const Progress *progress, const char *outcome) {
  if (outcome)
    say("%s after %s record%s in %s", outcome, text_count(progress->records).text,
        text_plural(progress->records), text_duration(now() - progress->started).text);
  long long rejected = newly_rejected(progress);
  if (rejected <= 0) return;
  const char *state = progress->job->state;
  say("%s record%s rejected or late%s%s", text_count(rejected).text, text_plural(rejected),
      state ? "; see the table kafkastream_rejects in " : "", state ? state : "");
}

void progress_free(Progress *progress) {
  for (int i = 0; progress->notices && i < progress->job->stream_count; i++) {
    free(progress->notices[i].warning);
    free(progress->notices[i].error);
  }
  free(progress->notices);
}
