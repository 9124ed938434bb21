BEGIN TRANSACTION;
CREATE TABLE modeltests_accepted (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	accepted DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	level_ms DOUBLE NOT NULL, 
	PRIMARY KEY (series, run)
);
CREATE TABLE modeltests_environments (
	id VARCHAR(12) NOT NULL, 
	facts TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "modeltests_environments" VALUES('5d49400d9494','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000001ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-01T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {"ORT_FEED_PAT": "hunter2-0", "OMP_NUM_THREADS": "16"}, "plugin": null, "custom_ops": []}');
INSERT INTO "modeltests_environments" VALUES('dae2d13e5f31','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000002ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-02T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {"ORT_FEED_PAT": "hunter2-1", "OMP_NUM_THREADS": "16"}, "plugin": null, "custom_ops": []}');
CREATE TABLE modeltests_results (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	environment VARCHAR(12) NOT NULL, 
	status VARCHAR(16) NOT NULL, 
	failed BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	unstable BOOLEAN NOT NULL, 
	median_ms DOUBLE, 
	mean_ms DOUBLE, 
	p90_ms DOUBLE, 
	session_ms DOUBLE, 
	gpu_mib DOUBLE, 
	host_mib DOUBLE, 
	tolerance_used DOUBLE, 
	PRIMARY KEY (series, run)
)
 WITHOUT ROWID

;
INSERT INTO "modeltests_results" VALUES(123325505490383017,1,'5d49400d9494','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(123325505490383017,2,'dae2d13e5f31','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
CREATE TABLE modeltests_roundings (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	ratio DOUBLE NOT NULL, 
	PRIMARY KEY (series, run)
)
 WITHOUT ROWID

;
INSERT INTO "modeltests_roundings" VALUES(123325505490383017,1,0.5);
INSERT INTO "modeltests_roundings" VALUES(123325505490383017,2,0.5);
CREATE TABLE modeltests_runs (
	number INTEGER NOT NULL, 
	digest VARCHAR(64) NOT NULL, 
	posted DATETIME NOT NULL, 
	started DATETIME NOT NULL, 
	commit_date DATETIME NOT NULL, 
	model_group TEXT NOT NULL, 
	branch TEXT NOT NULL, 
	commit_id TEXT NOT NULL, 
	pipeline_commit TEXT NOT NULL, 
	url TEXT NOT NULL, 
	notes TEXT NOT NULL, 
	complete BOOLEAN NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (digest)
);
INSERT INTO "modeltests_runs" VALUES(1,'68ad597dc8a5db1a6bad6dd0eead6714b4ed03a88cab5a992c0a7bb4e0244d04','2026-12-31 08:32:31.000000','2026-06-01 00:00:00.000000','2025-12-31 22:00:00.000000','zoo','main','0000001ccccccccccccccccccccccccccccccccc','','https://ci.example.com/results?buildId=0&token=hunter2','{"log": "https://ci.example.com/log?sig=hunter2"}',1);
INSERT INTO "modeltests_runs" VALUES(2,'66432ae2d0a51bc6c473ea78732bd08e74fd9b881bb5294114f3ae87f9bb2075','2026-12-31 08:32:31.000000','2026-06-01 00:00:00.000000','2026-01-01 22:00:00.000000','zoo','main','0000002ccccccccccccccccccccccccccccccccc','','https://ci.example.com/results?buildId=1&token=hunter2','{"log": "https://ci.example.com/log?sig=hunter2"}',1);
CREATE TABLE modeltests_series (
	id BIGINT NOT NULL, 
	branch TEXT NOT NULL, 
	suite TEXT NOT NULL, 
	model TEXT NOT NULL, 
	content TEXT NOT NULL, 
	target TEXT NOT NULL, 
	variant TEXT NOT NULL, 
	device TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "modeltests_series" VALUES(123325505490383017,'main','zoo','a','','cuda','','NVIDIA A10');
CREATE TABLE modeltests_set_aside (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	kind VARCHAR(16) NOT NULL, 
	accepted DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (series, run, kind)
);
CREATE TABLE modeltests_version (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "modeltests_version" VALUES(3);
CREATE TABLE modeltests_workloads (
	series BIGINT NOT NULL, 
	workload VARCHAR(64) NOT NULL, 
	PRIMARY KEY (series, workload)
);
CREATE INDEX ix_modeltests_results_run ON modeltests_results (run);
CREATE VIEW ep_model_fails AS SELECT modeltests_series.model AS "Model", CASE modeltests_series.target WHEN 'cpu' THEN 'ORT-CPUFp32' WHEN 'cuda' THEN 'ORT-CUDAFp32' WHEN 'tensorrt' THEN 'ORT-TRTFp32' WHEN 'trt-native' THEN 'TRTFp32' WHEN 'cuda-fp16' THEN 'ORT-CUDAFp16' WHEN 'tensorrt-fp16' THEN 'ORT-TRTFp16' WHEN 'trt-native-fp16' THEN 'TRTFp16' ELSE modeltests_series.target END AS "Ep", CASE modeltests_results.status WHEN 'mismatch' THEN 'result accuracy issue' WHEN 'xpass' THEN 'script error' ELSE 'runtime error' END AS "ErrorType", modeltests_results.message AS "ErrorMessage", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) AND modeltests_results.failed = 1;
CREATE VIEW ep_model_memory AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.gpu_mib END) AS "CudaFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.gpu_mib END) AS "TrtFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.gpu_mib END) AS "StandaloneFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.gpu_mib END) AS "CudaFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.gpu_mib END) AS "TrtFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.gpu_mib END) AS "StandaloneFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_model_latency AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cpu') THEN modeltests_results.mean_ms END) AS "CpuFp32", max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END) AS "CudaEpFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END) AS "TrtEpFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END) AS "StandaloneFp32", (100 * (max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'cuda') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "TrtGain-CudaFp32", (100 * (max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'trt-native') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "EpGain-TrtFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END) AS "CudaEpFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END) AS "TrtEpFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END) AS "StandaloneFp16", (100 * (max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "TrtGain-CudaFp16", (100 * (max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END) - max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN modeltests_results.mean_ms END))) / (nullif(max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN modeltests_results.mean_ms END), 0) + 0.0) AS "EpGain-TrtFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_models_status AS SELECT modeltests_series.model AS "Model", max(CASE WHEN (modeltests_series.target = 'cpu') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CpuFp32", max(CASE WHEN (modeltests_series.target = 'cuda') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CudaEpFp32", max(CASE WHEN (modeltests_series.target = 'tensorrt') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "TrtEpFp32", max(CASE WHEN (modeltests_series.target = 'trt-native') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "StandaloneFp32", max(CASE WHEN (modeltests_series.target = 'cuda-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "CudaEpFp16", max(CASE WHEN (modeltests_series.target = 'tensorrt-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "TrtEpFp16", max(CASE WHEN (modeltests_series.target = 'trt-native-fp16') THEN CASE WHEN modeltests_results.failed THEN 'Fail' WHEN (modeltests_results.status IN ('pass', 'xpass')) THEN 'Pass' END END) AS "StandaloneFp16", modeltests_runs.model_group AS "Group" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_runs.number IN (SELECT max(earlier.number) AS max_1 
FROM modeltests_runs AS earlier GROUP BY earlier.model_group) GROUP BY modeltests_series.model, modeltests_runs.model_group;
CREATE VIEW ep_latency_over_time AS SELECT modeltests_runs.posted AS "UploadTime", modeltests_runs.commit_id AS "CommitId", modeltests_series.model AS "Model", CASE modeltests_series.target WHEN 'cpu' THEN 'CpuFp32' WHEN 'cuda' THEN 'CudaEpFp32' WHEN 'tensorrt' THEN 'TrtEpFp32' WHEN 'trt-native' THEN 'StandaloneFp32' WHEN 'cuda-fp16' THEN 'CudaEpFp16' WHEN 'tensorrt-fp16' THEN 'TrtEpFp16' WHEN 'trt-native-fp16' THEN 'StandaloneFp16' ELSE modeltests_series.target END AS "Ep", modeltests_results.mean_ms AS "Latency", modeltests_runs.url AS "ReportUrl", modeltests_runs.model_group AS "ModelGroup" 
FROM modeltests_results JOIN modeltests_runs ON modeltests_results.run = modeltests_runs.number JOIN modeltests_series ON modeltests_results.series = modeltests_series.id 
WHERE modeltests_results.mean_ms IS NOT NULL;
COMMIT;
