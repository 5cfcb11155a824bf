"use strict";

const MOST_DIFF_CELLS = 4e6;
const SHORT_TEXT = 60; // tokens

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

/** Runs of kept and changed tokens. A stray word or two between changes counts as changed. */
function stretchesOf(tokens, kept) {
  const stray = (index) => [1, 2].some((back) =>
    kept[index - back] === false && kept.slice(index + 1, index + 4 - back).includes(false));
  const stretches = [];
  tokens.forEach((token, index) => {
    const same = kept[index] && !(tokens.length > SHORT_TEXT && stray(index));
    if (stretches.at(-1)?.same === same) stretches.at(-1).text += token;
    else stretches.push({ same, text: token });
  });
  return stretches;
}

/**
 * Both texts as nodes, with the words that only one of them has marked. Long texts with little in
 * common are `unlike`: marks would cover them, so only the place where they part gets one.
 */
function diff(...texts) {
  const pieces = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]\s*|[\p{L}\p{M}\p{N}_]+\s*|\S\s*|\s+/gu;
  const tokens = texts.map((text) => text.match(pieces) ?? []);
  const words = tokens.map((side) => side.map((token) => token.trim()));
  let kept = common(...words);
  const longest = Math.max(...kept.map((side) => side.length));
  const unlike = longest > SHORT_TEXT && kept[0].filter(Boolean).length < longest / 2;
  if (unlike) {
    const first = firstDifference(...words);
    kept = words.map((side) => side.map((_, index) => index < first || index > first + 2));
  }
  const nodes = ["del", "ins"].map((mark, side) =>
    stretchesOf(tokens[side], kept[side]).map(({ same, text }) =>
      same ? text : [make(mark, text.trimEnd()), text.slice(text.trimEnd().length)]));
  return { nodes, unlike };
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
