// The report arrives as JSON, so its text is never read as markup.
#let report = json(bytes(sys.inputs.report))
#let accent = rgb("#0b675d")
#let soft = rgb("#5b625f")
#let rule = 0.5pt + rgb("#d5d1c5")

#set document(title: report.title)
#set page(paper: "a4", margin: (x: 2.4cm, y: 2.5cm), numbering: "1")
#set text(font: ("Libertinus Serif", ..report.fonts), size: 11pt, lang: report.language)
#set par(leading: 0.72em, spacing: 1.2em)
#set list(spacing: 0.9em)
#set enum(spacing: 0.9em)
#show raw: set text(font: ("DejaVu Sans Mono", ..report.fonts))
#show heading: set block(above: 1.7em, below: 0.9em)
#show table.cell.where(y: 0): strong

// A word longer than a line, such as an address or a hash, would run off the page.
// An empty box lets it break, and is not copied with the text.
#let breakable(words, style) = {
  words.replace(regex("[!-~]{24}"), long => long.text + "\u{200b}").split("\u{200b}").map(style).join(box())
}

#let draw(line) = for run in line {
  let body = if run.style == "code" { breakable(run.text, raw) }
    else if run.style == "cite" { super(typographic: false, size: 0.7em, text(accent, run.text)) }
    else if run.style == "note" { text(soft, size: 0.88em, breakable(run.text, text)) }
    else { breakable(run.text, text) }
  if run.url == none { body } else { link(run.url, body) }
}

#for part in report.parts {
  let lines = part.lines.map(line => [#draw(line)])
  let body = lines.first()
  if part.kind == "title" { block(below: 1.4em, par(leading: 0.45em, text(size: 20pt, weight: "bold", body))) }
  else if part.kind == "heading" { heading(body) }
  else if part.kind == "notice" { par(text(soft, body)) }
  else if part.kind == "list" { list(..lines) }
  else if part.kind == "numbered" { enum(..lines) }
  else if part.kind == "quote" { block(inset: (left: 1em, y: 0.2em), stroke: (left: 1.5pt + rule.paint), body) }
  else if part.kind == "code" { block(width: 100%, inset: 0.8em, fill: rgb("#f4f2ec"), body) }
  else if part.kind == "source" { text(size: 9.5pt, par(hanging-indent: 1.6em, spacing: 0.9em, body)) }
  else if part.kind == "table" {
    set text(size: 9.5pt)
    table(
      columns: part.columns, inset: 0.6em, stroke: (x: none, y: rule),
      table.header(..lines.slice(0, part.columns)), ..lines.slice(part.columns),
    )
  } else { par(body) }
}
