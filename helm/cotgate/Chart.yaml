apiVersion: v2
name: cotgate
description: An OpenAI-compatible gateway that checks and steers a model's reasoning
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
