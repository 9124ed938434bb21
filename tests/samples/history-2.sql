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
INSERT INTO "modeltests_environments" VALUES('46e84cee9dea','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000001ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-01T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('e54dbf34a1a6','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000002ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-02T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('1a0da29661bb','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000003ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-03T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('e7962122ea88','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000004ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-04T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('cbbdbf212742','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000005ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-05T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('70f3ec02c3db','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000006ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-06T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('4f7ffd4be9fc','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000007ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-07T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('5f5afc0af14b','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000008ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-08T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
INSERT INTO "modeltests_environments" VALUES('b87bdc0401b6','{"onnxruntime": "1.32.0", "onnxruntime_build": null, "onnxruntime_branch": "main", "onnxruntime_commit": "0000009ccccccccccccccccccccccccccccccccc", "onnxruntime_commit_date": "2026-01-09T00:00:00+02:00", "image": null, "gpu": "NVIDIA A10", "compute_capability": null, "driver": "570", "cuda": null, "cublas": null, "cudnn": null, "tensorrt": null, "cpu": null, "cpu_count": null, "system": null, "python": null, "numpy": null, "onnx": null, "modeltests": null, "variables": {}}');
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
INSERT INTO "modeltests_results" VALUES(35749607924279967,1,'46e84cee9dea','pass',0,'',0,1.0,1.0,1.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(35749607924279967,2,'e54dbf34a1a6','pass',0,'',0,1.0,1.0,1.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(420993784413918877,1,'46e84cee9dea','pass',0,'',0,10.0,10.0,10.0,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(420993784413918877,2,'e54dbf34a1a6','pass',0,'',0,10.001,10.001,10.001,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(420993784413918877,3,'1a0da29661bb','pass',0,'',0,10.002,10.002,10.002,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(420993784413918877,4,'e7962122ea88','pass',0,'',0,10.003,10.003,10.003,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(420993784413918877,5,'cbbdbf212742','pass',0,'',0,10.004,10.004,10.004,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(873971816816230719,6,'70f3ec02c3db','pass',0,'',0,10.005,10.005,10.005,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(873971816816230719,7,'4f7ffd4be9fc','pass',0,'',0,10.006,10.006,10.006,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(873971816816230719,8,'5f5afc0af14b','pass',0,'',0,10.007,10.007,10.007,100.0,500.0,NULL,0.1);
INSERT INTO "modeltests_results" VALUES(873971816816230719,9,'b87bdc0401b6','pass',0,'',0,10.008,10.008,10.008,100.0,500.0,NULL,0.1);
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
INSERT INTO "modeltests_runs" VALUES(1,'77689e02b26b7a7bde5ddf8fb6f723ac93d9f41b3935dee67f35c08070d4fbc5','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2025-12-31 22:00:00.000000','zoo','main','0000001ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(2,'62651770ddacffb11bcd03ca2889478563c6bf5156df1bad45464b539d2f4636','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-01 22:00:00.000000','zoo','main','0000002ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(3,'caf72bbdb3a07583ad951c1ba9ef84bbf4ad392ceb91d6c451741a1e63018064','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-02 22:00:00.000000','zoo','main','0000003ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(4,'d207e156f5844ffb7e2556658ac7888c3a487326c25a3fd383077295169023aa','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-03 22:00:00.000000','zoo','main','0000004ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(5,'2cdb2ec37cbdaea21a0d12cd29757985b86e27de06e3dbaf9c3977d0a88d14f0','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-04 22:00:00.000000','zoo','main','0000005ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(6,'fd897e9da2f6d7c14fffd258127dc9c83fe9f20eef5cbdc2be5bea7b196a0fb4','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-05 22:00:00.000000','zoo','main','0000006ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(7,'6d1ef78cddd8e2d7d5a404ef3c3739e98c44a406a5ca133b143838eb1911fdbd','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-06 22:00:00.000000','zoo','main','0000007ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(8,'3286290d683273b973b7a93275742e664d8ebf8d20b6bfd9696604f03e49559c','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-07 22:00:00.000000','zoo','main','0000008ccccccccccccccccccccccccccccccccc','','','{}',1);
INSERT INTO "modeltests_runs" VALUES(9,'d993891643ff46b74141149df8e64f1ea85fb571308aba876ec145ba15fa1c08','2026-12-26 09:42:28.000000','2026-06-01 00:00:00.000000','2026-01-08 22:00:00.000000','zoo','main','0000009ccccccccccccccccccccccccccccccccc','','','{}',1);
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
INSERT INTO "modeltests_series" VALUES(420993784413918877,'main','zoo','a','files-False','cuda','','NVIDIA A10');
INSERT INTO "modeltests_series" VALUES(35749607924279967,'main','zoo','retired','','cuda','','NVIDIA A10');
INSERT INTO "modeltests_series" VALUES(873971816816230719,'main','zoo','a','files-True','cuda','','NVIDIA A10');
CREATE TABLE modeltests_set_aside (
	series BIGINT NOT NULL, 
	run INTEGER NOT NULL, 
	kind VARCHAR(16) NOT NULL, 
	accepted DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (series, run, kind)
);
INSERT INTO "modeltests_set_aside" VALUES(35749607924279967,2,'stale','2026-12-26 09:42:28.000000','the model is retired');
CREATE TABLE modeltests_version (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "modeltests_version" VALUES(2);
CREATE TABLE modeltests_workloads (
	series BIGINT NOT NULL, 
	workload VARCHAR(64) NOT NULL, 
	PRIMARY KEY (series, workload)
);
INSERT INTO "modeltests_workloads" VALUES(420993784413918877,'work');
INSERT INTO "modeltests_workloads" VALUES(873971816816230719,'work');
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
