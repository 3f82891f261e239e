import type { GatewayApi } from "../contract/internal/gateway-api.js";
import type { LauncherApi } from "../contract/internal/launcher-api.js";
import type { RpcClient } from "../rpc/client.js";
export type LauncherClient = RpcClient<LauncherApi>;
export type GatewayClient = RpcClient<GatewayApi>;
