// SPDX-License-Identifier: MIT
#include "stack/runtime/node/source.h"

#include <ctype.h>
#include <sys/param.h>

#include "array.h"
#include "util.h"

#define END (-1)
#define MAX_NESTING 512
#define MAX_CLASS_PARTS (1 << 18)
#define MAX_CLASS_NAMES_SIZE (1 << 20)
#define NO_CLASS UINT32_MAX

/* A slash begins a regular expression after these words, and divides after any other. */
#define BEFORE_EXPRESSION \
	"return,typeof,case,in,of,void,delete,throw,new,else,do,instanceof,yield,await,default"
/* Likewise after the parentheses that follow these. */
#define BEFORE_CONDITION "if,while,for,with"

struct bracket {
	char closer; /* for the "${" of a template, a backquote */
	bool is_condition;
	uint32_t class;      /* whose body it holds: the offset of its name */
	uint32_t next_class; /* whose body is the next brace in it */
};

struct scanner {
	struct memory *memory;
	struct v8_chars source;
	struct source_outline *outline;
	size_t lines_capacity, parts_capacity, names_capacity;
	bool unreadable, confused;

	uint16_t chunk[MEMORY_BLOCK];
	uint32_t position;
	int next; /* the character at that position */

	/* Of the last token. */
	char word[sizeof("instanceof")]; /* empty unless it may be a keyword */
	bool was_dot, wants_operand;
	struct v8_chars class_name; /* if it followed "class" */

	struct bracket brackets[MAX_NESTING], *bracket;
	uint32_t part_start;
};

static bool ends_line(int c)
{
	return c == '\n' || c == '\r' || c == 0x2028 || c == 0x2029;
}

static bool is_space(int c)
{
	if (c < 0x80)
		return c != END && isspace(c);
	return c == 0xa0 || c == 0xfeff || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) ||
	       c == 0x202f || c == 0x205f || c == 0x3000 || ends_line(c);
}

static bool is_in_word(int c)
{
	if (c >= 0x80)
		return !is_space(c);
	return c != END && (isalnum(c) || c == '_' || c == '$' || c == '#' || c == '\\');
}

static void load_next(struct scanner *s)
{
	size_t at = s->position % ARRAY_SIZE(s->chunk), width = s->source.width;

	if (!at && s->position < s->source.length)
		s->unreadable |= !memory_read(
			s->memory, s->chunk,
			MIN(ARRAY_SIZE(s->chunk), s->source.length - s->position) * width,
			s->source.address + s->position * width);
	if (s->position == s->source.length || s->unreadable)
		s->next = END;
	else
		s->next = width == 1 ? ((uint8_t *)s->chunk)[at] : s->chunk[at];
}

static void begin_line(struct scanner *s)
{
	struct source_outline *outline = s->outline;

	if (outline->nr_lines > SOURCE_MAX_LINES)
		return;
	if (array_reserve(outline->line_starts, s->lines_capacity, outline->nr_lines + 1))
		s->unreadable = true;
	else
		outline->line_starts[outline->nr_lines++] = s->position;
}

static int take(struct scanner *s)
{
	int c = s->next;

	if (c == END)
		return END;
	s->position++;
	load_next(s);
	if (ends_line(c) && !(c == '\r' && s->next == '\n'))
		begin_line(s);
	return c;
}

static bool take_if(struct scanner *s, int c)
{
	return s->next == c && take(s) != END;
}

static void skip_line(struct scanner *s)
{
	while (s->next != END && !ends_line(s->next))
		take(s);
}

static void skip_comment(struct scanner *s)
{
	for (int c; (c = take(s)) != END && !(c == '*' && take_if(s, '/'));)
		;
}

/* A string, or a regular expression. */
static void skip_quoted(struct scanner *s, int quote)
{
	bool in_set = false;

	for (int c; !s->confused && ((c = take(s)) != quote || in_set);) {
		s->confused = c == END || c == '\n';
		if (c == '\\' && take(s) == '\r')
			take_if(s, '\n');
		else if (quote == '/' && (c == '[' || c == ']'))
			in_set = c == '[';
	}
}

/* The last character taken is a bracket, and ends the part. */
static void end_class_part(struct scanner *s)
{
	struct source_outline *outline = s->outline;

	if (s->bracket->class == NO_CLASS || outline->nr_class_parts == MAX_CLASS_PARTS)
		return;
	if (array_reserve(outline->class_parts, s->parts_capacity, outline->nr_class_parts + 1))
		s->unreadable = true;
	else
		outline->class_parts[outline->nr_class_parts++] =
			(struct class_part){ s->part_start, s->position - 1, s->bracket->class };
}

static void open_bracket(struct scanner *s, char closer, bool is_condition)
{
	struct bracket inner = { closer, is_condition, NO_CLASS, NO_CLASS };

	end_class_part(s);
	if (closer == '}') {
		inner.class = s->bracket->next_class;
		s->bracket->next_class = NO_CLASS;
	}
	if (s->bracket + 1 == s->brackets + MAX_NESTING)
		s->confused = true;
	else
		*++s->bracket = inner;
	s->part_start = s->position;
	s->wants_operand = true;
}

/* Up to its end, or to the next expression in it. */
static void skip_template(struct scanner *s)
{
	s->wants_operand = false;
	for (int c; !s->confused && (c = take(s)) != '`';) {
		s->confused = c == END;
		if (c == '\\') {
			take(s);
		} else if (c == '$' && take_if(s, '{')) {
			open_bracket(s, '`', false);
			return;
		}
	}
}

static void close_bracket(struct scanner *s, int c)
{
	bool in_template = c == '}' && s->bracket->closer == '`';

	if (c != s->bracket->closer && !in_template) {
		s->confused = true;
		return;
	}
	end_class_part(s);
	s->wants_operand = c == '}' || s->bracket->is_condition;
	s->bracket--;
	s->part_start = s->position;
	if (in_template)
		skip_template(s);
}

/* Only now is it sure to be a class: "class" can also be the name of a field. */
static void expect_class_body(struct scanner *s, struct v8_chars name)
{
	struct source_outline *outline = s->outline;
	size_t at = outline->class_names_size;

	if (!name.length || at > MAX_CLASS_NAMES_SIZE)
		return;
	if (array_reserve(outline->class_names, s->names_capacity, at + HEAP_MAX_TEXT) ||
	    !v8_read_chars(s->memory, name, outline->class_names + at)) {
		s->unreadable = true;
		return;
	}
	outline->class_names_size += strlen(outline->class_names + at) + 1;
	s->bracket->next_class = at;
}

static void scan_word(struct scanner *s, int first, struct v8_chars class_name)
{
	bool follows_class = !strcmp(s->word, "class");
	uint32_t start = s->position - 1;
	size_t length = 1;

	s->word[0] = (char)MIN(first, 0x7f);
	for (; is_in_word(s->next) || (s->next == '.' && first >= '0' && first <= '9'); length++) {
		int c = take(s);

		s->word[length % sizeof(s->word)] = (char)MIN(c, 0x7f);
	}
	s->word[length < sizeof(s->word) && !s->was_dot ? length : 0] = '\0';

	if (!strcmp(s->word, "extends"))
		expect_class_body(s, class_name);
	else if (follows_class)
		s->class_name =
			(struct v8_chars){ s->source.address + (uint64_t)start * s->source.width,
					   length, s->source.width };
	else if (!strcmp(s->word, "class") || !strcmp(s->word, "function"))
		s->bracket->next_class = NO_CLASS; /* the next brace is its own */
	s->wants_operand = false;
}

static void scan_punctuator(struct scanner *s, int c, struct v8_chars class_name)
{
	switch (c) {
	case '{':
		expect_class_body(s, class_name);
		open_bracket(s, '}', false);
		break;
	case '(':
		open_bracket(s, ')', *s->word && list_has(BEFORE_CONDITION, s->word));
		break;
	case '[':
		open_bracket(s, ']', false);
		break;
	case '}':
	case ')':
	case ']':
		close_bracket(s, c);
		break;
	case '`':
		skip_template(s);
		break;
	case '/':
		if (!s->wants_operand && !(*s->word && list_has(BEFORE_EXPRESSION, s->word))) {
			s->wants_operand = true;
			break;
		}
		__attribute__((fallthrough));
	case '"':
	case '\'':
		skip_quoted(s, c);
		s->wants_operand = false;
		break;
	default:
		/* "++" and "--" leave it as it was. */
		s->wants_operand |= !((c == '+' || c == '-') && take_if(s, c));
	}
	*s->word = '\0';
}

static void scan_token(struct scanner *s, int c)
{
	struct v8_chars class_name = s->class_name;

	s->class_name.length = 0;
	if (is_in_word(c))
		scan_word(s, c, class_name);
	else
		scan_punctuator(s, c, class_name);
	s->was_dot = c == '.';
}

bool source_read_outline(struct memory *memory, struct v8_chars source,
			 struct source_outline *outline)
{
	struct scanner s = { memory, source, outline, .wants_operand = true };

	if (source.length > SOURCE_MAX_LENGTH)
		return true;
	s.bracket = s.brackets;
	s.bracket->class = s.bracket->next_class = NO_CLASS;
	load_next(&s);
	begin_line(&s);
	for (int c; (c = take(&s)) != END;) {
		if (s.confused || is_space(c))
			continue;
		if ((c == '/' && take_if(&s, '/')) || (c == '#' && take_if(&s, '!')))
			skip_line(&s);
		else if (c == '/' && take_if(&s, '*'))
			skip_comment(&s);
		else
			scan_token(&s, c);
	}
	if (outline->nr_lines > SOURCE_MAX_LINES)
		outline->nr_lines = 0;
	if (s.confused || s.bracket != s.brackets)
		outline->nr_class_parts = outline->class_names_size = 0;
	return !s.unreadable;
}
