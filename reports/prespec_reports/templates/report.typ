// Lays out the record that pdf.py makes. Its strings are shown, and never evaluated.
#let report = json(bytes(sys.inputs.document))

#let ink = rgb("#1b2028")
#let muted = rgb("#4d5766")
#let hairline = 0.35pt + rgb("#cdd2da")
#let tint = rgb("#f3f5f8")
#let blue = rgb("#0b4f94")
#let red = rgb("#a53a0a")
#let grey = rgb("#707a89")
#let gap = 8pt

// A zero-width space marks where a long word may be cut. It stays out of the PDF, so that a digest can be copied.
#let words(string) = string.split("\u{200b}").map(piece => [#piece]).join(box())
#let code(string) = text(font: "DejaVu Sans Mono", size: 0.84em, words(string))
#let bold(string) = text(weight: "semibold", words(string))
// What is short stays on one page. What may be longer than a page must be free to break.
#let long(..strings) = strings.pos().map(str.len).sum(default: 0) > 600

#set document(title: report.name, keywords: "Made by prespec", date: none)
#set text(font: "Libertinus Serif", size: 10.5pt, fill: ink, lang: "en", number-type: "lining", overhang: false)
#set par(leading: 0.58em, spacing: 0.95em)
#set list(indent: 2pt, spacing: 0.7em)
#set page(
  paper: "a4",
  margin: (x: (210mm - report.line * 1pt) / 2, top: 22mm, bottom: 25mm),
  footer: context {
    set text(size: 8.5pt, fill: muted)
    block(width: 100%, stroke: (top: hairline), inset: (top: 6pt), grid(
      columns: (1fr, auto), report.footer, counter(page).display("1 / 1", both: true),
    ))
  },
)
#show title: set text(size: 22pt, weight: "semibold")
#show title: set par(leading: 0.42em)
#show heading: set text(size: 10.5pt, weight: "semibold")
#show heading: set block(above: 1.6em, below: 0.8em)
#show heading.where(level: 2): set text(size: 12pt)
#show heading.where(level: 1): set text(size: 15pt, fill: blue)
#show heading.where(level: 1): it => block(
  width: 100%, above: 26pt, below: 10pt, sticky: true, stroke: (top: 0.8pt + blue), inset: (top: 8pt), it,
)

#let card(it) = {
  let colour = (supported: blue, refuted: red).at(it.verdict, default: muted)
  let decided = colour != muted
  block(
    width: 100%, fill: tint, stroke: (left: 2.5pt + colour), inset: (x: 11pt, y: 9pt), spacing: 7pt,
    breakable: long(it.name, it.sentence, it.detail),
    {
      set par(spacing: 0.75em)
      par({
        box(
          fill: if decided { colour }, stroke: 0.6pt + colour, radius: 1.5pt, inset: (x: 4pt), outset: (y: 3pt),
          text(size: 8pt, weight: "bold", tracking: 0.6pt, fill: if decided { white } else { colour }, upper(it.verdict)),
        )
        [ #h(4pt)]
        text(size: 9.5pt, fill: muted, words(it.name))
      })
      par(text(size: 11.5pt, bold(it.sentence)))
      if it.detail != "" { par(text(size: 10pt, fill: muted, words(it.detail))) }
    },
  )
}

#let facts(it) = if it.items != () {
  set text(size: 10pt)
  block(above: 14pt, grid(
    columns: (10em, 1fr), inset: (y: 5.5pt), stroke: (y: hairline),
    ..for (term, answer, command) in it.items {
      (pad(right: gap, bold(term)), { words(answer); if command != "" { if answer != "" { linebreak() }; code(command) } })
    },
  ))
}

#let paragraph(it) = {
  let body = words(it.text)
  if it.tone == "warning" {
    block(width: 100%, fill: rgb("#fdf3dc"), stroke: (left: 2.5pt + rgb("#9a6700")), inset: (x: 11pt, y: 7pt), par[#bold("Warning.") #body])
  } else {
    par(text(..(lead: (size: 11.5pt), aside: (size: 9.5pt, fill: muted)).at(it.tone, default: (:)), body))
  }
}

#let listing(it) = block(width: 100%, fill: tint, inset: 9pt, {
  set text(size: 9.5pt)
  set par(spacing: 0.55em, leading: 0.55em, hanging-indent: 3em)
  let styles = (keyword: (weight: "bold", fill: blue), string: (fill: red), comment: (fill: muted, style: "italic"))
  for pieces in it.lines {
    if pieces.all(piece => piece.last() == "") { v(1.1em) } else {
      par(for (role, piece) in pieces { text(..styles.at(role, default: (:)), code(piece)) })
    }
  }
})

#let exhibit(it, body, breakable: true) = block(width: 100%, above: 16pt, below: 16pt, breakable: breakable, {
  block(sticky: true, below: 7pt, par(text(size: 9.5pt, [#bold(it.heading) #text(fill: muted, words(it.caption))])))
  body
})

#let tabular(it) = if it.kinds != "" {
  let kinds = it.kinds.clusters()
  let (last, gap) = (kinds.len() - 1, it.gap * 1pt)
  let room = report.line * 1pt - gap * last
  let inset(x) = (left: if x > 0 { gap / 2 } else { 0pt }, right: if x < last { gap / 2 } else { 0pt })
  exhibit(it, breakable: it.rows.len() > 10 or it.rows.any(row => long(..row)), {
    set text(size: it.size * 1pt, number-width: "tabular")
    set par(leading: 0.45em)
    table(
      columns: it.shares.enumerate().map(((x, share)) => share * room + inset(x).values().sum()),
      inset: (x, _) => inset(x) + (y: 0.48em),
      align: (x, y) => (if kinds.at(x) == "n" { right } else { left }) + (if y == 0 { bottom } else { top }),
      stroke: (_, y) => if y > 1 { (top: hairline) },
      table.header(table.hline(stroke: 0.9pt + ink), ..it.header.map(bold), table.hline(stroke: 0.5pt + ink)),
      ..for row in it.rows {
        let breakable = long(..row)
        row.zip(kinds).map(((cell, kind)) => table.cell(breakable: breakable, if kind == "c" { code(cell) } else { words(cell) }))
      },
      table.hline(stroke: 0.9pt + ink),
    )
  })
}

// Positions are percentages of the box that holds them.
#let centred(x, y, body) = place(dx: x, dy: y, box(width: 0pt, height: 0pt, place(center + horizon, box(width: 80pt, align(center, body)))))
#let upright(at, stroke) = place(line(start: (at * 1%, 0%), end: (at * 1%, 100%), stroke: stroke))
#let across(from, to, stroke) = place(line(start: (from, 50%), end: (to, 50%), stroke: stroke))
#let dot(x, y, radius, ..style) = place(dx: x - radius, dy: y - radius, circle(radius: radius, ..style))

#let ruler(axis, overhang: 0pt) = {
  block(width: 100%, height: 15pt, spacing: 0pt, stroke: (top: 0.5pt + ink), pdf.artifact(for (at, label) in axis.ticks {
    place(line(start: (at * 1%, 0pt), end: (at * 1%, 3pt), stroke: 0.5pt + ink))
    centred(at * 1%, 9pt, text(size: 8.5pt, label))
  }))
  block(width: 100%, above: 3pt, pad(x: -overhang, align(center, words(axis.label))))
}

#let interval(span, colour, thickness, capped: true) = {
  let inward = (1, -1)
  across(..span.zip(inward).map((((at, open), way)) => at * 1% + if open { way * 5pt } else { 0pt }), thickness + colour)
  for ((at, open), way) in span.zip(inward) {
    let half = 2pt + thickness / 2
    if open {
      place(dx: at * 1%, dy: 50%, polygon(fill: colour, (0pt, 0pt), (way * 6.5pt, -half), (way * 6.5pt, half)))
    } else if capped {
      place(dx: at * 1%, dy: 50%, line(start: (0pt, -2.6pt), end: (0pt, 2.6pt), stroke: 0.8pt + colour))
    }
  }
}

// A strong bar is thick with a full dot, and a weak one thin with a hollow dot, so that greyscale loses nothing.
#let track(it, bar) = pdf.artifact({
  for (at, _) in it.axis.ticks { upright(at, hairline) }
  if bar.behind != none { interval(bar.behind, rgb("#c5cfdc"), 6pt, capped: false) }
  if it.reference != none { upright(it.reference, (paint: ink, thickness: 0.6pt, dash: "densely-dashed")) }
  let colour = if bar.strong { blue } else { grey }
  interval(bar.span, colour, if bar.strong { 1.9pt } else { 0.8pt })
  if bar.point != none { dot(bar.point * 1%, 50%, 2.4pt, fill: if bar.strong { colour } else { white }, stroke: 0.8pt + colour) }
})

#let forest(it) = exhibit(it, breakable: it.bars.len() > 16 or long(..it.bars.map(bar => bar.label)), {
  set text(size: 9pt, number-width: "tabular")
  set par(leading: 0.4em)
  let (label, value) = it.widths
  table(
    columns: (label * 1em + 1.5 * gap, 1fr, value * 1em + 1.5 * gap),
    stroke: none, align: left + horizon,
    inset: (x, _) => ((right: 1.5 * gap, y: 4.2pt, left: 0pt), 0pt, (left: 1.5 * gap, y: 4.2pt, right: 0pt)).at(x),
    ..for bar in it.bars {
      let note = text(size: 8pt, style: "italic", fill: muted, words(bar.note))
      (words(bar.label), track(it, bar), [#words(bar.text) #h(2pt, weak: true) #note]).map(table.cell.with(breakable: long(bar.label)))
    },
    table.footer([], ruler(it.axis, overhang: calc.min(label, value) * 1em), []),
  )
})

#let pen(index) = (
  paint: (blue, red, ink, grey).at(calc.rem(index, 4)), thickness: 1.3pt, join: "round",
  dash: ("solid", "dashed", "dotted", "dash-dotted", "loosely-dashed").at(calc.rem(index, 5)),
)

#let series(index, dots, points) = if dots or points.len() == 1 {
  let paint = pen(index).paint
  for (x, y) in points { dot(x, y, 2.1pt, fill: if calc.even(index) { paint } else { white }, stroke: 0.8pt + paint) }
} else if points != () {
  place(curve(stroke: pen(index), curve.move(points.first()), ..points.slice(1).map(curve.line)))
}

#let plot(it) = exhibit(it, breakable: false, {
  set text(size: 9pt)
  let height = 165pt
  let drawing = block(width: 100%, height: height, stroke: (left: 0.5pt + ink), {
    for (at, _) in it.x.ticks { upright(at, hairline) }
    for (at, label) in it.y.ticks {
      place(dy: 100% - at * 1%, line(length: 100%, stroke: hairline))
      place(dx: -84pt, dy: 100% - at * 1% - 5pt, box(width: 80pt, height: 10pt, align(right + horizon, text(size: 8.5pt, label))))
    }
    for (index, one) in it.curves.enumerate() {
      series(index, one.dots, one.points.map(((x, y)) => (x * 1%, 100% - y * 1%)))
    }
  })
  let margin = calc.max(0, ..it.y.ticks.map(tick => tick.last().clusters().len())) * 4.6pt + 10pt
  v(3pt)
  grid(
    columns: (auto, margin, 1fr, 30pt),
    rotate(-90deg, reflow: true, box(width: height, align(center, words(it.y.label)))), [],
    figure(alt: it.alt, drawing), [], [], [], ruler(it.x), [],
  )
  align(center, par(for (index, one) in it.curves.enumerate() {
    let sample = if one.dots { ((50%, 50%),) } else { ((0%, 50%), (100%, 50%)) }
    [#h(7pt)#box(width: 22pt, height: 6pt, pdf.artifact(series(index, one.dots, sample)))~#words(one.label) #h(7pt)]
  }))
})

#let blocks(parts, level) = for it in parts {
  if it.kind == "Section" {
    heading(level: level, words(it.title))
    set text(size: 9.5pt) if it.folded
    blocks(it.blocks, level + 1)
  } else {
    let bullets(it) = list(..it.items.map(words))
    (Paragraph: paragraph, Bullets: bullets, Facts: facts, Listing: listing, Table: tabular, Forest: forest, Plot: plot).at(it.kind)(it)
  }
}

#block(width: 100%, stroke: (top: 4pt + blue), inset: (top: 16pt), below: 12pt, title(words(report.title)))
#if report.authors != "" { par(text(size: 11pt, fill: muted, words(report.authors))) }
#if report.question != "" { par(text(size: 12.5pt, style: "italic", words(report.question))) }
#v(8pt)
#report.cards.map(card).join()
#blocks(report.blocks, 1)
