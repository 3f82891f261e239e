import { randomBytes, randomInt } from "node:crypto";
import type { Store } from "../store/store.js";

const ADJECTIVES =
  `amber bold brave bright brisk calm clear clever cool crisp deft eager early fair fleet fresh gentle glad
  keen kind light lively lucky merry mild neat nimble plain proud quick quiet ready sharp sleek smart steady sunny swift
  tidy warm wise witty`.split(/\s+/);

const ANIMALS =
  `badger beaver bison crane dingo dove eagle egret falcon ferret finch fox gecko hare heron ibis koala lark
  lemur lynx marten mole moose newt otter owl panda puffin quail raven robin seal shrew stoat swan tapir tern vole walrus
  wren yak zebra`.split(/\s+/);

/** A name that a person can say, such as `brisk-otter-7f3a`. */
function randomTaskHandle(): string {
  const pick = (words: string[]): string | undefined => words[randomInt(words.length)];
  return `${pick(ADJECTIVES)}-${pick(ANIMALS)}-${randomBytes(2).toString("hex")}`;
}

/** The handle or the batch id in the name of an agent branch, with or without `-extra` and `-2` after it. */
export function parseHandleFromBranch(branch: string): string | undefined {
  return /^agent[/-]([a-z]+-[a-z]+-[0-9a-f]{4}|batch-[0-9a-f]{12})(-extra)?(-\d+)?$/.exec(branch)?.[1];
}

export function unusedTaskHandle(store: Store): string {
  let handle = randomTaskHandle();
  while (store.conversations.has(handle)) handle = randomTaskHandle();
  return handle;
}
