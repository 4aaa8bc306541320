// SPDX-License-Identifier: MIT
/* Writes a recording. The gzip stream is flushed after each interval, so any prefix opens. */
#include "recording/writer.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "format/format.h"
#include "recording/dictionary.h"
#include "recording/schema.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_LEVEL 2  /* a recording's CPU time matters more than its size */
#define SHORT_TEXT 24 /* longer ones are written once, and then by number */
#define ROWS_LINE_BYTES                                                           \
	(8 << 10) /* parsed, a line takes 20 times that, and should stay in cache \
		   */

struct buffer {
	FILE *file;
	char *bytes;
	size_t size;
};

struct writer {
	FILE *file;
	z_stream gzip;
	struct buffer lines; /* waiting to be compressed */
	struct buffer rows;  /* held back while the definitions that they need go to the lines */
	struct dictionary *dictionary;
};

static int buffer_open(struct buffer *buffer)
{
	buffer->file = open_memstream(&buffer->bytes, &buffer->size);
	return buffer->file ? 0 : -ENOMEM;
}

/* Makes the bytes and their size current, and has the next write start afresh. */
static int buffer_take(struct buffer *buffer)
{
	int err = fflush(buffer->file) || ferror(buffer->file) ? -ENOMEM : 0;

	rewind(buffer->file);
	return err;
}

static void buffer_close(struct buffer *buffer)
{
	if (buffer->file)
		fclose(buffer->file);
	free(buffer->bytes);
}

/* After one failed write nothing more goes out: the file must stay a prefix of the stream. */
static int compress_lines(struct writer *writer, int flush)
{
	FILE *file = writer->file;
	int err = buffer_take(&writer->lines);
	Bytef chunk[16 << 10];

	writer->gzip.next_in = (Bytef *)writer->lines.bytes;
	writer->gzip.avail_in = writer->lines.size;
	writer->gzip.avail_out = 0;
	while (!err && !writer->gzip.avail_out && !ferror(file)) {
		writer->gzip.next_out = chunk;
		writer->gzip.avail_out = sizeof(chunk);
		deflate(&writer->gzip, flush);
		fwrite(chunk, 1, sizeof(chunk) - writer->gzip.avail_out, file);
	}
	return err;
}

static void put_hist(FILE *file, const struct hist *hist)
{
	fprintf(file, "[%" PRIu64 ",%" PRIu64, hist->sum, hist->max);
	for (size_t slot = 0; slot < HIST_SLOTS; slot++) {
		if (hist_at(hist, slot))
			fprintf(file, ",%zu,%" PRIu64, slot, hist_at(hist, slot));
	}
	fputc(']', file);
}

static int put_counts(FILE *file, const struct counts *counts)
{
	int err = 0;

	fputc('{', file);
	for (size_t i = 0; !err && i < counts->nr; i++) {
		fputs(i ? "," : "", file);
		err = json_put(file, json_string(counts->items[i].name), ":");
		fprintf(file, "%" PRIu64, counts->items[i].value);
	}
	fputc('}', file);
	return err;
}

static int put_id(FILE *file, long id)
{
	fprintf(file, "%ld", id);
	return id < 0 ? (int)id : 0;
}

static int put_cell(struct writer *writer, const struct column *column, const struct cell *cell)
{
	bool is_weight = column->unit == UNIT_COUNT && column->merge == MERGE_SUM;
	FILE *file = writer->rows.file;

	if (cell_is_null(cell)) {
		fputs("null", file);
		return 0;
	}
	switch (column->type) {
	case TYPE_REAL:
		if (column->merge == MERGE_MEAN && cell->count > 1)
			fprintf(file, "[%.7g,%" PRIu32 "]", cell->real, cell->count);
		else /* A count with a fraction is a folded file's weight, to be kept as given. */
			fprintf(file, "%.*g", is_weight ? DBL_DIG : 7, cell->real);
		return 0;
	case TYPE_TEXT:
		if (strlen(cell->text) <= SHORT_TEXT)
			return json_put(file, json_string(cell->text), "");
		return put_id(file, dictionary_text(writer->dictionary, cell->text));
	case TYPE_HIST:
		put_hist(file, cell->hist);
		return 0;
	case TYPE_COUNTS:
		return put_counts(file, cell->counts);
	case TYPE_STACK:
		return put_id(file, dictionary_stack(writer->dictionary, cell->stack));
	default:
		fprintf(file, "%" PRId64, cell->integer);
		return 0;
	}
}

static int put_row(struct writer *writer, const struct table *table, const struct cell *row)
{
	const char *before = ftell(writer->rows.file) ? ",[" : "[";
	int err = 0;

	for (size_t col = 0; !err && col < table->nr_columns; col++) {
		if (table->columns[col].hidden)
			continue;
		fputs(before, writer->rows.file);
		before = ",";
		err = put_cell(writer, &table->columns[col], &row[col]);
	}
	fputc(']', writer->rows.file);
	return err;
}

static int put_rows(struct writer *writer, const char *command, const struct table *table)
{
	int err = 0;

	for (size_t row = 0; !err && row < table->nr_rows; row++) {
		err = put_row(writer, table, table->rows[row]);
		if (err || (row + 1 < table->nr_rows && ftell(writer->rows.file) < ROWS_LINE_BYTES))
			continue;
		err = buffer_take(&writer->rows);
		fprintf(writer->lines.file,
			"{\"type\":\"rows\",\"command\":\"%s\",\"table\":\"%s\",\"rows\":[%.*s]}\n",
			command, table->name, (int)writer->rows.size, writer->rows.bytes);
		err = err ?: compress_lines(writer, Z_NO_FLUSH);
	}
	return err;
}

static int put_heading(FILE *file, const struct report *report)
{
	int err;

	fprintf(file,
		"{\"type\":\"%s\",\"command\":\"%s\",\"start_ns\":%" PRIu64
		",\"duration_ns\":%" PRIu64 ",\"lost\":",
		report->events_only ? "events" : "report", report->command, report->start_ns,
		report->duration_ns);
	err = put_counts(file, report->lost);
	if (!err && report->shared_lost && report->shared_lost->nr) {
		fputs(",\"shared_lost\":", file);
		err = put_counts(file, report->shared_lost);
	}
	fputs(",\"tables\":[", file);
	for (size_t i = 0; i < report->nr_tables; i++)
		fprintf(file, "%s\"%s\"", i ? "," : "", report->tables[i]->name);
	fputs("]}\n", file);
	return err;
}

static void put_opening(FILE *file, enum writer_opening opening)
{
	if (opening == WRITER_PART)
		fputs("{\"type\":\"restart\"}\n", file);
	else
		fprintf(file, "{\"type\":\"%s\",\"version\":%d,\"asp\":\"%s\"}\n", RECORDING_MAGIC,
			RECORDING_VERSION, ASP_VERSION);
}

struct writer *writer_new(FILE *file, enum writer_opening opening)
{
	struct writer *writer = calloc(1, sizeof(*writer));

	if (!writer || buffer_open(&writer->lines) || buffer_open(&writer->rows) ||
	    deflateInit2(&writer->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		goto fail;
	writer->file = file;
	writer->dictionary = dictionary_new(writer->lines.file);
	if (!writer->dictionary)
		goto fail;
	put_opening(writer->lines.file, opening);
	return writer;
fail:
	writer_free(writer);
	return NULL;
}

void writer_free(struct writer *writer)
{
	if (!writer)
		return;
	deflateEnd(&writer->gzip);
	dictionary_free(writer->dictionary);
	buffer_close(&writer->lines);
	buffer_close(&writer->rows);
	free(writer);
}

int writer_add(struct writer *writer, const struct report *report)
{
	int err = 0;

	for (size_t i = 0; !err && i < report->nr_tables; i++)
		err = dictionary_table(writer->dictionary, report->command, report->tables[i]);
	err = err ?: put_heading(writer->lines.file, report);
	for (size_t i = 0; !err && i < report->nr_tables; i++)
		err = put_rows(writer, report->command, report->tables[i]);
	return err ?: compress_lines(writer, Z_NO_FLUSH);
}

int writer_commit(struct writer *writer)
{
	dictionary_trim(writer->dictionary);
	fputs("{\"type\":\"commit\"}\n", writer->lines.file);
	return compress_lines(writer, Z_SYNC_FLUSH);
}

int writer_finish(struct writer *writer, bool last)
{
	if (last)
		fputs("{\"type\":\"end\"}\n", writer->lines.file);
	return compress_lines(writer, Z_FINISH);
}

static int recording_write(struct sink *sink, const struct report *report)
{
	sink->state = sink->state ?: writer_new(sink->file, WRITER_HEAD);
	return sink->state ? writer_add(sink->state, report) : -ENOMEM;
}

static int recording_commit(struct sink *sink)
{
	return sink->state ? writer_commit(sink->state) : -ENOMEM;
}

static int recording_finish(struct sink *sink)
{
	int err = sink->state ? writer_finish(sink->state, true) : -ENOMEM;

	writer_free(sink->state);
	sink->state = NULL;
	return err;
}

const struct format recording_format = {
	.name = "asp",
	.endings = ".asp",
	.binary = "a recording",
	.whole_run = true,
	.write = recording_write,
	.commit = recording_commit,
	.finish = recording_finish,
};
