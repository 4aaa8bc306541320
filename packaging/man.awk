# SPDX-License-Identifier: MIT
#
# Turns the Markdown of docs/ into the body of a man page. A table becomes a list of tagged
# paragraphs, since its cells are sentences that 80 columns would not hold side by side.
# commands: the names of the pages that are man pages too.

# Headings of columns that need none.
BEGIN { plain = "^(meaning|effect|is|holds)$" }

function replace(text, old, new,    done, at) {
	for (done = ""; (at = index(text, old)); text = substr(text, at + length(old)))
		done = done substr(text, 1, at - 1) new
	return done text
}

# What may be copied into a shell must come out as ASCII.
function literal(text) {
	text = replace(replace(text, "\\", "\\e"), "-", "\\-")
	text = replace(replace(text, "'", "\\(aq"), "`", "\\(ga")
	return replace(replace(text, "~", "\\(ti"), "^", "\\(ha")
}

function prose(text) {
	return replace(replace(text, "\\", "\\e"), "--", "\\-\\-")
}

function link(label, target,    page) {
	sub(/#.*/, "", target)
	page = target
	sub(/\.md$/, "", page)
	if (page == "usage" || index(" " commands " ", " " page " ")) {
		page = page == "usage" ? "asp" : "asp-" page
		target = "\\fB" literal(page) "\\fR(1)"
		if (label == page)
			return "\\%" target
	} else if (target != "" && label != target) {
		target = "\\fI" target "\\fR"
	} else {
		return styled(label)
	}
	return styled(label) " \\%(" target ")"
}

function styled(text,    done, span, at) {
	for (done = ""; match(text, /`[^`]+`|\*\*[^*]+\*\*|\*[A-Za-z][^*]*\*|\[[^][]+\]\([^)]+\)/);) {
		done = done prose(substr(text, 1, RSTART - 1))
		span = substr(text, RSTART + 1, RLENGTH - 2)
		at = substr(text, RSTART, 1)
		text = substr(text, RSTART + RLENGTH)
		if (at == "`")
			done = done "\\fB" literal(span) "\\fR"
		else if (at == "[" && (at = index(span, "](")))
			done = done link(substr(span, 1, at - 1), substr(span, at + 2))
		else if (span ~ /^\*/)
			done = done "\\fB" styled(substr(span, 2, length(span) - 2)) "\\fR"
		else
			done = done "\\fI" prose(span) "\\fR"
	}
	return done prose(text)
}

function put(line) {
	sub(/ +$/, "", line)
	print (line ~ /^[.']/ || line == "" ? "\\&" : "") line
	after_heading = 0
}

function paragraph() {
	if (!after_heading)
		print ".PP"
}

function fill(text,    words, count, line, i) {
	count = split(styled(text), words, " ")
	for (i = 1; i <= count; i++) {
		if (line != "" && length(line words[i]) > 76) {
			put(line)
			line = ""
		}
		line = line (line == "" ? "" : " ") words[i]
	}
	if (count)
		put(line)
}

function end_block() {
	fill(pending)
	if (block == "code")
		print ".EE\n.RE"
	pending = block = ""
	blanks = 0
}

function code(line) {
	if (block != "code") {
		end_block()
		paragraph()
		print ".RS 2\n.EX"
		block = "code"
	}
	for (; blanks; blanks--)
		put("")
	put(literal(line))
}

function cells(line, into) {
	line = replace(line, "\\|", SUBSEP)
	gsub(/^\| *| *\| *$/, "", line)
	return split(line, into, / *\| */)
}

# A table of fields has two cells to a tag, and an empty first cell repeats the one above.
function row(line,    cell, count, tags, i) {
	count = cells(line, cell)
	tags = count > 2 && heading[2] ~ /^fields?$/ ? 2 : 1
	above = cell[1] = cell[1] == "" ? above : cell[1]
	print ".TP"
	put(replace(styled(cell[1] (tags == 2 ? ": " cell[2] : "")), SUBSEP, "|"))
	for (i = tags + 1; i <= count; i++) {
		if (cell[i] == "")
			continue
		if (i > tags + 1 && cell[i - 1] != "")
			print ".br"
		fill((count > tags + 1 && heading[i] !~ plain ? "*" heading[i] ":* " : "") replace(cell[i], SUBSEP, "|"))
	}
}

# The heading of a table often begins the sentence that each row ends.
function caption(line,    text) {
	if (cells(line, heading) != 2 || heading[1] ~ /^(option|field)?$/)
		return
	text = heading[1] (heading[2] ~ plain ? "" : " / " heading[2])
	paragraph()
	put("\\fI" prose(replace(text, "`", "")) ":\\fR")
}

function take_row(line, is_heading) {
	if (is_heading)
		caption(line)
	else if (line != "")
		row(line)
}

# A row waits for the next line, which tells whether it was a heading.
held != "" { take_row(held, $0 ~ /^\|[-:| ]+$/); held = "" }

/^```/ { end_block(); fenced = !fenced; next }
fenced { code($0); next }
/^\|[-:| ]+$/ { next }
/^\|/ { if (block != "table") end_block(); block = "table"; held = $0; next }
/^ *$/ { if (block == "code") blanks++; else end_block(); next }
/^    / && (block == "" || block == "code") { code(substr($0, 5)); next }
/^!\[/ { next }

/^###? / {
	end_block()
	title = replace(substr($0, length($1) + 2), "`", "")
	print ($1 == "##" ? ".SH " prose(toupper(title)) : ".SS " prose(title))
	after_heading = 1
	next
}

/^(-|[0-9]+\.) / {
	end_block()
	print ".IP " ($1 == "-" ? "\\(bu" : $1) " 3"
	block = "text"
	pending = substr($0, length($1) + 2)
	next
}

{
	if (block != "text") {
		end_block()
		paragraph()
	}
	block = "text"
	pending = pending " " $0
}

END { take_row(held, 0); end_block() }
