import type { VNode } from "preact";
import { useId } from "preact/hooks";
import { escapeInvisible } from "../data/format.js";
import { updateUrlQuery } from "../data/route.js";

interface Props {
  /** Its name in the address. */
  name: string;
  label: string;
  value: string | undefined;
  choices: Record<string, string>;
  /** The text for choosing none. */
  any?: string;
}

/** A filter, whose value lives in the address. */
export function FilterSelect({ name, label, value = "", choices, any }: Props): VNode {
  const id = useId();
  const unlisted = value && !Object.hasOwn(choices, value) ? [[value, escapeInvisible(value)]] : [];
  const options = [...(any ? [["", any]] : []), ...Object.entries(choices), ...unlisted];
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event): void => updateUrlQuery({ [name]: event.currentTarget.value })}>
        {options.map(([key, text]) => (
          <option key={key} value={key}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}
