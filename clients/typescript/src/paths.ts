// Builds the paths of calls.

/** Escapes the values of a template, each of which must stay one part of the path. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  const escaped = values.map((value) => {
    if (typeof value !== "string" || /^\.{0,2}$/.test(value)) throw new TypeError("an id or a name is missing");
    return encodeURIComponent(value);
  });
  return String.raw(parts, ...escaped);
}

/** Writes a list as a repeated parameter, and a map as NAME.KEY. */
export function query(parameters: object): string {
  const search = new URLSearchParams();
  const add = (name: string, value: unknown): void => {
    if (value === undefined || value === null) return;
    if (value instanceof Date) search.append(name, value.toISOString());
    else if (Array.isArray(value)) for (const item of value) add(name, item);
    else if (typeof value === "object") for (const [key, item] of Object.entries(value)) add(`${name}.${key}`, item);
    else search.append(name, String(value));
  };
  for (const [name, value] of Object.entries(parameters)) add(name, value);
  return search.size > 0 ? `?${search}` : "";
}
