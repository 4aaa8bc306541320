// SPDX-License-Identifier: MIT
/* A recording as one of the output formats. */
#include <errno.h>

#include "format/format.h"
#include "recording/writer.h"

static int recording_write(struct sink *sink, const struct report *report)
{
	sink->state = sink->state ?: writer_new(sink->file, WRITER_WHOLE);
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
