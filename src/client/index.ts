export { AgentboxError, type ErrorBody, type ErrorCode, type FailureKind } from "../contract/errors.js";
export type { CheckRequest, CleanupRequest, DelegateRequest, StartRequest, WaitRequest } from "../contract/requests.js";
export type {
  CheckResult,
  CleanupResult,
  ModelInfo,
  ModelList,
  Phase,
  Progress,
  Result,
  State,
  Warning,
} from "../contract/results.js";
export type { CallOptions } from "../contract/transport.js";
export type { Usage } from "../contract/usage.js";
export { type Client, type ClientOptions, createClient } from "./client.js";
export type { OperationName } from "./operations.js";
