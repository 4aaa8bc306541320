// SPDX-License-Identifier: MIT
/*
 * One offline page: the scripts beside this file, a recording in base64 for them to draw,
 * and the layout that each collector asks for. No name from a traced process is ever part of
 * the markup.
 */
#include <errno.h>
#include <jansson.h>
#include <resolv.h>
#include <stdlib.h>
#include <sys/param.h>

#include "format/format.h"

#define BASE64_LINE_BYTES 3072 /* a multiple of 3, so that only the last line is padded */

#define ASSET(file) ".incbin \"user/format/html/" file "\"\n"
#define MARKUP(text) ".ascii \"\\n" text "\\n\"\n"

/* All of the page but its data. The Makefile tells the assembler where dygraphs is. */
extern const char html_shell[];
/* clang-format off */
__asm__(".pushsection .rodata\n"
	"html_shell:\n"
	ASSET("head.html")
	MARKUP("<style>")
	ASSET("page.css")
	ASSET("grid.css")
	ASSET("requests.css")
	ASSET("flame.css")
	MARKUP("</style><script>")
	".incbin \"dygraph.min.js\"\n"
	MARKUP("</script><script>")
	ASSET("dom.js")
	ASSET("address.js")
	ASSET("units.js")
	ASSET("hist.js")
	ASSET("recording.js")
	ASSET("merge.js")
	ASSET("timeline.js")
	ASSET("rowfilter.js")
	ASSET("chart.js")
	ASSET("heatmap.js")
	ASSET("activity.js")
	ASSET("chain.js")
	ASSET("cells.js")
	ASSET("grid.js")
	ASSET("resources.js")
	ASSET("compare.js")
	ASSET("latency.js")
	ASSET("functions.js")
	ASSET("calltree.js")
	ASSET("search.js")
	ASSET("flamestyle.js")
	ASSET("flameframes.js")
	ASSET("flamelist.js")
	ASSET("flame.js")
	ASSET("stacklink.js")
	ASSET("callmap.js")
	ASSET("requests.js")
	ASSET("waterfall.js")
	ASSET("evidence.js")
	ASSET("summary.js")
	ASSET("layout.js")
	ASSET("page.js")
	MARKUP("</script>")
	".byte 0\n"
	".popsection\n");
/* clang-format on */

struct page {
	struct sink recording;
	json_t *layouts; /* by command */
	char *bytes;
	size_t size;
};

/* As the type Panel in layout.js. */
static json_t *encode_card(const struct card *card)
{
	return json_pack(
		"{ss ss ss ss* ss* ss* si ss* ss* ss* si si sb sb sb sb ss* si sb sb ss* ss* ss*}",
		"view", card->view, "section", card->section, "table", card->table, "title",
		card->title, "columns", card->columns, "id", card->id, "order", card->order,
		"label", card->label, "each", card->each, "unit", card->unit, "top", card->top,
		"minSeries", card->min_series, "stacked", card->stacked, "unlessZero",
		card->unless_zero, "sparse", card->sparse, "fromLeast", card->from_least, "sortBy",
		card->sort_by, "firstRows", card->first_rows, "large", card->large, "waiting",
		card->waiting, "timedTitle", card->timed_title, "waits", card->waits, "runTimes",
		card->run_times);
}

static int add_layout(json_t *layouts, const char *command, const struct layout *layout)
{
	json_t *cards;
	int err;

	if (!layout || json_object_get(layouts, command))
		return 0;
	cards = json_array();
	err = json_object_set_new(
		layouts, command,
		json_pack("{ss* so}", "section", layout->section, "cards", cards));
	for (const struct card *card = layout->cards; !err && card && card->view; card++)
		err = json_array_append_new(cards, encode_card(card));
	return err ? -ENOMEM : 0;
}

static int html_write(struct sink *sink, const struct report *report)
{
	struct page *page = sink->state;

	if (!page) {
		page = calloc(1, sizeof(*page));
		if (!page)
			return -ENOMEM;
		page->recording.file = open_memstream(&page->bytes, &page->size);
		if (!page->recording.file) {
			free(page);
			return -ENOMEM;
		}
		page->layouts = json_object();
		sink->state = page;
	}
	return add_layout(page->layouts, report->command, sink->layout_of(report->command))
		       ?: recording_format.write(&page->recording, report);
}

static int html_commit(struct sink *sink)
{
	struct page *page = sink->state;

	return page ? recording_format.commit(&page->recording) : -ENOMEM;
}

static int put_page(FILE *file, const struct page *page)
{
	char line[BASE64_LINE_BYTES / 3 * 4 + 1],
		*layouts = json_dumps(page->layouts, JSON_COMPACT);

	if (!layouts)
		return -ENOMEM;
	fprintf(file, "%s<script id=\"layouts\" type=\"application/json\">%s</script>\n",
		html_shell, layouts);
	free(layouts);
	fputs("<script id=\"recording\" type=\"application/gzip\">\n", file);
	for (size_t done = 0; done < page->size; done += BASE64_LINE_BYTES) {
		b64_ntop((const unsigned char *)page->bytes + done,
			 MIN(page->size - done, BASE64_LINE_BYTES), line, sizeof(line));
		fprintf(file, "%s\n", line);
	}
	fputs("</script>\n", file);
	return 0;
}

static int html_finish(struct sink *sink)
{
	struct page *page = sink->state;
	int err;

	if (!page)
		return -ENOMEM;
	err = recording_format.finish(&page->recording);
	if (ferror(page->recording.file))
		err = -ENOMEM;
	if (fclose(page->recording.file))
		err = -ENOMEM;
	err = err ?: put_page(sink->file, page);
	json_decref(page->layouts);
	free(page->bytes);
	free(page);
	sink->state = NULL;
	return err;
}

const struct format html_format = {
	.name = "html",
	.endings = ".html,.htm",
	.whole_run = true,
	.write = html_write,
	.commit = html_commit,
	.finish = html_finish,
};
