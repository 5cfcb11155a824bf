"use strict";

const MOST_DIFF_CELLS = 4e6;

/** An element such as "p.note". Content is only ever added as text or nodes, never as markup. */
function make(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const each of content.flat(Infinity)) if (each || each === 0) element.append(each);
  return element;
}

/** Which tokens of each list belong to their longest common subsequence. */
function common(old, now) {
  const kept = [old.map(() => false), now.map(() => false)];
  let start = 0, rows = old.length, columns = now.length;
  for (; start < rows && start < columns && old[start] === now[start]; start++) {
    kept[0][start] = kept[1][start] = true;
  }
  while (rows > start && columns > start && old[rows - 1] === now[columns - 1]) {
    kept[0][--rows] = kept[1][--columns] = true;
  }
  const height = rows - start, width = columns - start;
  if (height * width > MOST_DIFF_CELLS) return kept;
  const lengths = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
  for (let i = height - 1; i >= 0; i--) {
    for (let j = width - 1; j >= 0; j--) {
      lengths[i][j] = old[start + i] === now[start + j]
        ? lengths[i + 1][j + 1] + 1
        : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < height && j < width; ) {
    if (old[start + i] === now[start + j]) kept[0][start + i++] = kept[1][start + j++] = true;
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return kept;
}

/** Both texts as nodes, with the words that only one of them has marked. */
function diff(...texts) {
  const pieces = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]\s*|[\p{L}\p{M}\p{N}_]+\s*|\S\s*|\s+/gu;
  const tokens = texts.map((text) => text.match(pieces) ?? []);
  const kept = common(...tokens.map((side) => side.map((token) => token.trim())));
  return ["del", "ins"].map((mark, side) => {
    const stretches = [];
    tokens[side].forEach((token, index) => {
      if (stretches.at(-1)?.same === kept[side][index]) stretches.at(-1).text += token;
      else stretches.push({ same: kept[side][index], text: token });
    });
    return stretches.map(({ same, text }) => {
      const words = text.trimEnd();
      return same ? text : [make(mark, words), text.slice(words.length)];
    });
  });
}

/** JSON whose text does not depend on the order of keys. */
function canonical(value, indent) {
  const sorted = (_, each) => each?.constructor === Object
    ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1)))
    : each;
  return JSON.stringify(value, sorted, indent);
}

function asText(value, indent = 2) {
  return typeof value === "string" ? value : canonical(value, indent) ?? "";
}

/** Where two lists of texts first part, or -1. */
function firstDifference(old, now) {
  for (let index = 0; index < Math.max(old.length, now.length); index++) {
    if (old[index] !== now[index]) return index;
  }
  return -1;
}
