// Turns a title into the last part of a URL.
export function slug(title) {
  const plain = title.normalize("NFD").replace(/\p{Mark}/gu, "");
  return plain.toLowerCase().match(/[a-z0-9]+/g)?.join("-") ?? "";
}
