import type { VNode } from "preact";
import { useId } from "preact/hooks";
import { useApiCall } from "../data/use-loaded-data.js";

interface FieldProps {
  name: string;
  label: string;
  hint?: string;
  required?: boolean;
}

export function TextField({
  name,
  label,
  hint,
  required,
  suggestions,
}: FieldProps & { suggestions?: string[] }): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        id={id}
        name={name}
        required={required}
        placeholder={hint}
        list={suggestions && `${id}-list`}
        autocapitalize="off"
        spellcheck={false}
      />
      {suggestions && (
        <datalist id={`${id}-list`}>
          {suggestions.map((value) => (
            <option key={value} value={value} />
          ))}
        </datalist>
      )}
    </div>
  );
}

export function PromptField({ name, label, required }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <textarea id={id} name={name} required={required} rows={5} />
    </div>
  );
}

/** `usual` describes choosing none. */
export function ChoiceField({ name, label, usual, choices }: FieldProps & { usual: string; choices: string[] }): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} name={name}>
        <option value="">{usual}</option>
        {choices.map((value) => (
          <option key={value}>{value}</option>
        ))}
      </select>
    </div>
  );
}

export function ModelField({ usual }: { usual: string }): VNode {
  const { models = {} } = useApiCall("list_models", {}).data ?? {};
  return <ChoiceField name="model" label="Model" usual={usual} choices={Object.keys(models)} />;
}

export function SwitchField({ name, label }: FieldProps): VNode {
  return (
    <label class="switch">
      <input type="checkbox" name={name} /> {label}
    </label>
  );
}
