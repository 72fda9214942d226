// Maps whose values are arrays.

/**
 * Appends `value` to the array at `key`, creating the array if `key` is missing.
 * @template Value
 * @param {Map<string, Value[]>} multimap
 * @param {string} key
 * @param {Value} value
 */
export function appendValue(multimap, key, value) {
  const values = multimap.get(key);
  if (values) values.push(value);
  else multimap.set(key, [value]);
}
